"""Pickles and checkpoints find what has left its module, and programs' imports do not."""

import importlib
import pickle
from pathlib import Path

import pytest
from support import run_python

import varlib
from varlib import nn
from varlib._support.moved import MOVED
from varlib.serialization import CheckpointError, get_unsafe_globals_in_checkpoint, safe_globals

DATA = Path(__file__).parents[1] / "data"
LINES = [line.split() for line in (DATA / "v1_names.txt").read_text().splitlines()]
RELEASED = [(module, name) for module, *names in LINES if module != "#" for name in names]

# One of each case: a module that is gone, one directly below varlib, a class that left a module
# that remains, and a function that was renamed.
CASES = [
    ("varlib.nn.modules.losses", "MSELoss", "nn.MSELoss"),
    ("varlib._limits", "finfo", "finfo"),
    ("varlib.nn.modules.linear", "Flatten", "nn.Flatten"),
    ("varlib.utils.data.loader", "_converted", "utils.data.default_convert"),
]


def stream_for(module, name, protocol=4):
    return b"\x80%cc%s\n%s\n." % (protocol, module.encode(), name.encode())


def test_all_that_a_released_pickle_can_name_is_found():
    found = {(module, name): pickle.loads(stream_for(module, name)) for module, name in RELEASED}
    renamed = {
        name: value.__name__
        for (_, name), value in found.items()
        if callable(value) and not name.replace(".", "_").endswith(value.__name__)
    }
    bases = {name: f"{name}Nd" for name in ("_AdaptiveAvgPool", "_AvgPool", "_MaxPool", "_Dropout")}
    assert len(found) > 1400 and renamed == {"_converted": "default_convert", **bases}


def test_ops_are_found_before_their_packages_are_imported():
    run_python(f"""
        import pickle
        for stream in {[stream_for(*pair) for pair in RELEASED if "_varext" in pair[0]]}:
            pickle.loads(stream)
        import varlib
        glu = pickle.loads({pickle.dumps(nn.functional.glu)})
        assert glu(varlib.zeros(2)).tolist() == [0] and glu is varlib.nn.functional.glu
    """)


@pytest.mark.parametrize("old", MOVED)
def test_every_part_of_the_table_serves_a_released_name(old, monkeypatch):
    module, _, only = f"varlib.{old}".partition(":")
    streams = [stream_for(m, n) for m, n in RELEASED if m == module and only in ("", n)]
    places = MOVED[old].split()
    assert all(map(pickle.loads, streams))
    for place in places:
        monkeypatch.setitem(MOVED, old, " ".join(set(places) - {place}))
        with pytest.raises(AttributeError):
            list(map(pickle.loads, streams))


LOADERS = """
    import importlib, io, pickle
    class Restricted(pickle.Unpickler):
        def find_class(self, module, name):
            return getattr(importlib.import_module(module), name)
    def through(sender, receiver, stream):
        sender.send_bytes(stream)
        return receiver.recv()
"""


@pytest.mark.parametrize(
    ("package", "load"),
    [
        ("pickle", "pickle.loads(stream)"),
        ("pickle", "pickle._loads(stream)"),
        ("pickle", "[*map(pickle.loads, [stream])][0]"),
        ("pickle", "Restricted(io.BytesIO(stream)).load()"),
        ("cloudpickle", "cloudpickle.loads(stream)"),
        ("joblib", "joblib.load(io.BytesIO(stream))"),
        ("multiprocessing", "through(*multiprocessing.Pipe(), stream)"),
    ],
)
def test_each_unpickler_finds_old_names_in_a_process_without_varlib(package, load):
    pytest.importorskip(package)
    run_python(f"""{LOADERS}
    import {package}
    found = [{load} for stream in {[stream_for(m, n, 2) for m, n, _ in CASES]}]
    import varlib
    assert found == [{", ".join(f"varlib.{path}" for *_, path in CASES)}]
    """)


def test_no_module_that_is_gone_can_be_imported():
    remaining = run_python(f"""
        import importlib.util
        def works(load, module):
            try:
                return load(module) is not None
            except ImportError:
                return False
        def by_statement(module):
            return exec(f"import {{module}}") or True
        for module in {[f"varlib.{old}" for old in MOVED if ":" not in old]}:
            ways = by_statement, importlib.util.find_spec, importlib.import_module
            if any(works(way, module) for way in ways):
                print(module.removeprefix("varlib."))
    """)
    assert remaining.split() == ["cuda._devices", "nn.modules.linear", "nn.modules.normalization"]


@pytest.mark.parametrize(("module", "name"), [case[:2] for case in CASES])
def test_an_old_name_cannot_be_imported_even_after_it_was_unpickled(module, name):
    pickle.loads(stream_for(module, name))
    with pytest.raises(ImportError, match=name):
        exec(f"from {module} import {name}", {})


def test_a_name_that_never_was_is_still_missing():
    with pytest.raises(AttributeError, match="Nothing"):
        pickle.loads(stream_for("varlib.nn.modules.losses", "Nothing"))
    with pytest.raises(ModuleNotFoundError, match="nothing"):
        pickle.loads(stream_for("varlib.nn.modules.nothing", "MSELoss"))


def test_new_pickles_name_the_new_modules():
    loss = pickle.loads(stream_for("varlib.nn.modules.losses", "MSELoss"))()
    assert b"varlib.nn.modules.loss\nMSELoss" in pickle.dumps(loss, 2)
    assert importlib.import_module("varlib.nn.modules.loss").MSELoss is type(loss)


def test_a_checkpoint_with_old_names_needs_the_same_permissions():
    path, normal = DATA / "v2_moved.checkpoint", varlib.distributions.Normal
    needed = [nn.Flatten, nn.ReLU, nn.Sequential, normal, varlib.finfo, nn.functional.softmax]
    names = sorted(f"{each.__module__}.{each.__qualname__}" for each in needed)
    assert b"varlib.nn.modules.linear.Flatten" in path.read_bytes()
    assert get_unsafe_globals_in_checkpoint(path) == names
    with safe_globals(needed[1:]), pytest.raises(CheckpointError, match=r"flatten\.Flatten"):
        varlib.load(path)
    with safe_globals(needed):
        assert get_unsafe_globals_in_checkpoint(path) == []
        state = varlib.load(path)
    assert state["model"](varlib.tensor([[-1.0], [2.0]])).tolist() == [0, 2]
    assert (type(state["prior"]), state["prior"].scale.item()) == (normal, 2)
    assert (state["limits"], state["function"]) == (varlib.finfo(), nn.functional.softmax)
