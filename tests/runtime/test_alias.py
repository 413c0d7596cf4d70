"""`python -m varlib run` and `alias_as_torch`. The alias is for good, so these start processes."""

import os
import pickle
import subprocess
import sys
import textwrap
from importlib.util import find_spec

import pytest
from support import FREE_THREADED, run_python

import varlib

ALIASED = ["-m", "varlib", "run"]


@pytest.fixture
def python(tmp_path):
    """Runs Python in a folder of its own, where a PyTorch that must not be loaded is installed."""
    (tmp_path / "site/torch").mkdir(parents=True)
    (tmp_path / "site/torch/__init__.py").write_text("raise SystemExit('PyTorch was loaded')")
    path = os.pathsep.join([str(tmp_path / "site"), *map(os.path.abspath, sys.path)])
    env = {**os.environ, "PYTHONPATH": path, **({"PYTHON_GIL": "1"} if FREE_THREADED else {})}

    def run(*arguments, **files):
        for name, text in files.items():
            file = tmp_path / "folder" / f"{name}.py"
            file.parent.mkdir(exist_ok=True)
            file.write_text(textwrap.dedent(text))
        command = [sys.executable, *arguments]
        options = {"cwd": tmp_path, "env": env, "text": True, "input": "print(__name__)"}
        done = subprocess.run(command, capture_output=True, timeout=300, **options)
        return done.returncode, done.stdout, done.stderr

    return run


SELF_PORTRAIT = """
    import atexit, sys
    print(sys.argv, sys.path[0], __file__, __spec__ and __spec__.name, __package__)
    print(sorted(name for name in globals() if name != "__annotations__"))
    print(vars(sys.modules["__main__"]) is globals(), type(__loader__).__name__)
    atexit.register(lambda: print("still here", len(sys.argv)))
    def fail():
        raise KeyError(3)
    eval(sys.argv[-1])
"""


@pytest.mark.parametrize(
    "arguments",
    [
        ["folder/script.py", "--help", "-m", "fail()"],
        ["folder/script.py", "sys.exit('a message')"],
        ["-m", "folder.script", "fail()"],
        ["folder", "sys.exit(7)"],
        ["folder/broken.py"],
        ["absent.py"],
        ["-c", "import sys; print(sys.argv, repr(sys.path[0])); raise KeyboardInterrupt", "a"],
        ["-"],
    ],
    ids=" ".join,
)
def test_a_program_runs_as_under_python_itself(python, arguments):
    files = {"script": SELF_PORTRAIT, "__main__": SELF_PORTRAIT, "broken": "x = ("}
    status, output, errors = python(*arguments, **files)
    found = python(*ALIASED, *arguments)
    if arguments[0] == "-c":  # whose source only Python's own traceback can show
        errors, found = errors.splitlines()[-1], (*found[:2], found[2].splitlines()[-1])
    assert found == (status, output, errors)


@pytest.mark.parametrize("arguments", [[], ["-m"], ["--fast", "script.py"]])
def test_a_wrong_command_line_gets_the_usage(python, arguments):
    status, _, errors = python(*ALIASED, *arguments)
    assert status == 2 and errors.startswith("usage: python -m varlib run")


def test_the_modules_are_varlibs_under_pytorchs_name(python):
    script = """
        import importlib, importlib.metadata, importlib.util, pkgutil, sys
        import torch.autograd.gradcheck, torch.nn.functional as F, torch.utils._pytree, varlib
        from torch.nn.modules.linear import Linear

        assert F is varlib.nn.functional and Linear is varlib.nn.Linear
        assert callable(torch.autograd.gradcheck) and sys.modules["torch.nn"] is varlib.nn
        assert (torch.__name__, varlib.__name__) == ("torch", "varlib")
        assert torch.__version__ == importlib.metadata.version("torch") != varlib.__version__
        assert __import__("functorch").vmap is torch.vmap
        assert importlib.reload(torch) is torch and "no_grad" in dir(torch)
        assert "optim" in [found.name for found in pkgutil.iter_modules(torch.__path__)]
        assert importlib.util.find_spec("torch") and importlib.util.find_spec("torch.optim")
        assert importlib.util.find_spec("torch.export") is None
        try:
            import torch.jit.frontend
        except ModuleNotFoundError as error:
            print("lacks it" in str(error))
        varlib.alias_as_torch()
        del sys.modules["torch"]
        assert __import__("torch") is torch

        x = torch.ones(1, dtype=torch.int8)
        print(type(x), type(Linear(1, 1).bias), x.shape, x, x.layout, torch.iinfo(x.dtype).dtype)
        for absent in "import torch.export", "from torch import export", "torch.export":
            try:
                exec(absent)
            except (ImportError, AttributeError) as error:
                print(type(error).__name__, "varlib exports no graphs" in str(error))
        for absent in "from torch.nn import quantized", "x.to_sparse()":
            try:
                exec(absent)
            except (ImportError, AttributeError) as error:
                assert "docs/pytorch.md" in str(error)
            else:
                raise AssertionError(absent)
        assert isinstance(torch.nn.Parameter, type(torch.Tensor))
    """
    assert python(*ALIASED, "folder/script.py", script=script) == (
        0,
        "True\n<class 'torch.Tensor'> <class 'torch.nn.parameter.Parameter'> torch.Size([1]) "
        "tensor([1], dtype=torch.int8) torch.strided int8\n"
        "ModuleNotFoundError True\nImportError True\nAttributeError True\n",
        "",
    )


def test_a_library_can_patch_functions_and_methods():
    run_python("""
        import varlib
        varlib.alias_as_torch()
        import torch

        torch.zeros = None
        assert __import__("torch").zeros is None and varlib.zeros(1).item() == 0
        x, own = torch.ones(2), torch.Tensor.__matmul__
        torch.Tensor.twice = lambda self: 2 * self
        torch.Tensor.__matmul__ = lambda self, other: "patched"
        assert torch.nn.Parameter(x).twice().tolist() == [2, 2] and x @ x == "patched"
        torch.Tensor.__matmul__ = own
        del torch.Tensor.twice
        assert (x @ x).item() == 2 and not hasattr(x, "twice")
        for owner, name, value in [
            (torch.Tensor, "__del__", print),
            (torch.Tensor, "__name__", "Other"),
            (torch.nn.Parameter(x), "__class__", torch.Tensor),
        ]:
            try:
                setattr(owner, name, value)
            except TypeError:
                continue
            raise AssertionError(name)
    """)


def test_compile_replays_under_the_alias_and_notices_patches():
    run_python("""
        import varlib
        varlib.alias_as_torch()
        import torch

        layer, factor = torch.nn.Linear(1, 1), [2]

        @torch.compile
        def function(x):
            assert isinstance(layer.bias, torch.Tensor) and not torch.is_autocast_enabled()
            return torch.neg(x).abs() + 0 * layer(x)

        def settled():
            return {function(torch.ones(1)).item() for _ in range(8)}

        assert settled() == {1} and torch.compiler.explain(function).replayed > 0
        torch.Tensor.abs = (lambda factor: lambda self: factor[0] * self)(factor)
        assert settled() == {-2}
        factor[0] = 3
        assert settled() == {-3}
        torch.neg = torch.clone
        assert settled() == {3}
    """)


def test_the_alias_is_refused_after_pytorch_and_never_comes_unasked(monkeypatch):
    assert varlib.Tensor.__module__ == "varlib"
    monkeypatch.setitem(sys.modules, "torch", type(sys)("torch"))
    with pytest.raises(RuntimeError, match="PyTorch is already imported"):
        varlib.alias_as_torch()
    assert varlib.Tensor.__module__ == "varlib"


WORKERS = """
    import multiprocessing, subprocess, sys
    from concurrent.futures import ProcessPoolExecutor
    import torch

    def work(x):
        return type(x).__module__, (x + torch.ones(1)).item()

    def nested(x):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(work, x).result()

    if __name__ == "__main__":
        multiprocessing.set_forkserver_preload(["torch"])
        for method, task in ("fork", work), ("spawn", nested), ("forkserver", work):
            with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
                print(*pool.submit(task, torch.ones(1)).result())
        options = {"num_workers": 1, "collate_fn": work, "multiprocessing_context": "spawn"}
        print(*next(iter(torch.utils.data.DataLoader(torch.ones(1, 1), None, **options))))
        print(subprocess.run([sys.executable, "-c", "import torch"], capture_output=True).stderr)
"""


def test_workers_have_the_alias_and_other_programs_do_not(python):
    status, output, errors = python(*ALIASED, "folder/script.py", script=WORKERS)
    assert (status, output) == (0, "torch 2.0\n" * 4 + "b'PyTorch was loaded\\n'\n"), errors


def test_spawn_runs_each_index_and_reports_a_failure(python):
    script = """
        import sys, time, torch, torch.multiprocessing as mp

        def work(index, queue):
            queue.put(repr(torch.tensor(index, dtype=torch.int8)))

        def fail(index, how):
            how() if index else time.sleep(200)

        if __name__ == "__main__":
            queue = mp.get_context("spawn").SimpleQueue()
            mp.spawn(work, (queue,))
            print(queue.get())
            for how in lambda: {}["long" * 99999], lambda: sys.exit(4):
                try:
                    mp.start_processes(fail, (how,), 2, start_method="fork")
                except mp.ProcessRaisedException as error:
                    print(error.error_index, "KeyError: 'long" in str(error))
                except mp.ProcessExitedException as error:
                    print(error.error_index, error.exit_code)
    """
    found = python(*ALIASED, "folder/script.py", script=script)
    assert found[:2] == (0, "tensor(0, dtype=torch.int8)\n1 True\n1 4\n"), found[2]


@pytest.mark.skipif(not find_spec("joblib"), reason="needs joblib")
def test_joblibs_workers_have_the_alias(python):
    script = """
        import joblib, torch
        print(joblib.Parallel(2)([joblib.delayed(lambda: str(torch.Tensor))()]))
    """
    found = python(*ALIASED, "folder/script.py", script=script)
    assert found[:2] == (0, "[\"<class 'torch.Tensor'>\"]\n"), found[2]


STATE = """
    import collections, pickle
    layer = torch.nn.Linear(2, 1)
    torch.nn.init.ones_(layer.weight)
    kinds = [torch.Tensor, torch.nn.Parameter, torch.int8, torch.Size([2]), torch.strided]
    plain = [*kinds, layer.weight, torch.nn.Buffer(), collections.defaultdict(torch.Tensor)]
    everything = [*plain, layer, torch.exp, torch.Tensor.exp, torch.optim.SGD([layer.weight])]
"""


def test_stored_data_does_not_depend_on_the_alias(tmp_path):
    here = {"torch": varlib}
    exec(textwrap.dedent(STATE), here)
    varlib.save(here["plain"], tmp_path / "plain")
    (tmp_path / "pickle").write_bytes(pickle.dumps(here["everything"]))
    run_python(f"""
    import pathlib, varlib
    varlib.alias_as_torch()
    import torch
    {STATE}
    folder = pathlib.Path({str(tmp_path)!r})
    assert torch.load(folder / "plain")[:5] == kinds
    assert pickle.loads((folder / "pickle").read_bytes())[:5] == kinds
    torch.save(plain, folder / "aliased")
    everything.append(torch.__version__)
    for protocol in range(2, 6):
        (folder / str(protocol)).write_bytes(pickle.dumps(everything, protocol))
    """)
    assert (tmp_path / "aliased").read_bytes() == (tmp_path / "plain").read_bytes()
    for protocol in range(2, 6):
        stream = (tmp_path / str(protocol)).read_bytes()
        assert b"torch" not in stream
        loaded = pickle.loads(stream)
        assert loaded[:5] == here["kinds"] and loaded[5].tolist() == [[1, 1]]
        assert list(map(type, loaded)) == [*map(type, here["everything"]), str]
