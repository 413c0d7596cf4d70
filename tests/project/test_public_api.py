"""The public names are chosen, described and held still. tools/public_api.py defines them."""

import enum
import importlib
import inspect
import pkgutil
import pydoc
import re
import runpy
from pathlib import Path
from types import ModuleType

import public_api
import pytest
from support import run_python

import varlib

ENTRIES = list(public_api.all_entries())
PUBLIC_MODULES = " ".join(public_api.MODULES.values()).split()


def test_the_list_of_public_names_is_up_to_date():
    differences = public_api.differences(public_api.recorded(), public_api.current())
    if differences:
        advice = (
            "The public names differ from tests/data/public_api.txt. Removing or changing one can "
            "break users' programs. If you mean to, or have only added names, run `make stubs`."
        )
        pytest.fail("\n".join([advice, *differences]), pytrace=False)


def test_a_removal_a_change_and_an_addition_are_each_noticed(monkeypatch):
    def described():
        return {e.path: public_api.describe(e) for e in public_api.members(varlib.nn.Module)}

    before = described()
    monkeypatch.delattr(varlib.nn.Module, "eval")
    monkeypatch.setattr(varlib.nn.Module, "train", lambda self, mode=False: self)
    monkeypatch.setattr(varlib.nn.Module, "rest", lambda self: self, raising=False)
    assert public_api.differences(before, described()) == [
        "removed: varlib.nn.Module.eval()",
        "changed: varlib.nn.Module.train(mode=True)\n     to: varlib.nn.Module.train(mode=False)",
        "  added: varlib.nn.Module.rest()",
    ]


def is_described(entry):
    """In a sentence or a formula that says more than the name does."""
    summary = entry.doc.partition("\n\n")[0].removesuffix(" The result replaces input.")
    words = set(re.findall(r"[a-z]+", summary.lower())) - {"a", "an", "the"}
    return summary.endswith((".", ":")) and not words <= set(entry.name.lower().split("_"))


def test_every_public_name_has_a_docstring():
    def needs_one(entry):
        is_builtin_data = entry.is_constant and type(entry.value).__module__ == "builtins"
        return not is_builtin_data and entry.name not in public_api.PROTOCOLS

    assert [e.path for e in ENTRIES if needs_one(e) and not is_described(e)] == []
    assert [name for name in PUBLIC_MODULES if not importlib.import_module(name).__doc__] == []


@pytest.mark.parametrize("doc", [None, "", "The weight sum.", "Adds up the weights"])
def test_a_missing_or_idle_docstring_is_noticed(doc):
    class Layer:
        def weight_sum(self): ...

    Layer.weight_sum.__doc__ = doc
    assert not is_described(public_api.Entry(Layer, "Layer", "weight_sum"))


def test_every_public_callable_has_a_signature():
    x = varlib.ones(1, 1, dtype=varlib.complex64, requires_grad=True).exp()
    x.retain_grad()
    instances = [x, x.grad_fn, x.shape, x.untyped_storage(), varlib.Generator(), varlib.nn.Module()]
    callables = {e.path: e.value for e in ENTRIES if e.name not in public_api.PROTOCOLS}
    for instance in instances:
        for name in dir(instance):
            if name[0] != "_" and name not in ("count", "index"):  # tuple's own
                callables[f"a {type(instance).__name__}'s {name}"] = getattr(instance, name, None)
    failures = []
    for path, value in callables.items():
        try:
            callable(value) and inspect.signature(value)
        except (TypeError, ValueError) as error:
            failures.append(f"{path}: {error}")
    assert failures == []


def test_no_public_name_is_an_import_from_elsewhere():
    def origin(value):
        return value.__name__ if isinstance(value, ModuleType) else value.__module__

    entries = [entry for entry in public_api.top_entries() if not entry.is_constant]
    assert [e.path for e in entries if origin(e.value).partition(".")[0] != "varlib"] == []


def test_the_other_modules_export_nothing_new():
    """So a new module must be added to the public ones, or be gathered into one of them."""
    public = {id(entry.value) for entry in ENTRIES}
    unlisted = []
    for found in pkgutil.walk_packages(varlib.__path__, "varlib."):
        if "._" not in found.name and found.name not in PUBLIC_MODULES:
            module = importlib.import_module(found.name)
            names = [
                n for n in getattr(module, "__all__", ()) if id(getattr(module, n)) not in public
            ]
            if found.ispkg or found.name.count(".") == 1:
                unlisted.append(found.name)
            unlisted += [f"{found.name}.{name}" for name in names]
    assert unlisted == []


def test_import_star_gives_layers_and_submodules_but_no_parts():
    namespace = {}
    exec("from varlib.nn import *", namespace)
    assert {"Linear", "Parameter", "functional", "init", "utils"} <= namespace.keys()
    assert not {"linear", "loss", "module"} & namespace.keys()


def help_for(thing):
    return pydoc.render_doc(thing, renderer=pydoc.plaintext)


def test_help_on_an_op_gives_its_arguments_once_and_then_its_description():
    text = help_for(varlib.add)
    assert re.search(r"\nadd\(.*alpha: complex = 1,\s+out=None.*\n +input \+ alpha", text, re.S)
    assert text.count("alpha:") == 1


def test_help_on_an_overloaded_op_lists_the_overloads():
    assert "max(input: Tensor, dim: int, keepdim: bool = False)" in help_for(varlib.max)


def test_help_on_a_module_lists_its_ops_as_functions():
    functions = help_for(varlib.special).partition("\nFUNCTIONS\n")[2].partition("\nDATA\n")[0]
    assert "erfcx(" in functions


def test_help_on_variable_describes_its_methods_and_attributes():
    text = help_for(varlib.Variable)
    assert re.search(r"zero_\(self, /\).*\n.*Sets every element to 0", text)
    assert re.search(r"ndim\n.*The number of dimensions", text)


def test_an_op_does_not_bind_in_a_class():
    class Activation(enum.Enum):
        TANH = varlib.tanh

    assert Activation.TANH.value is varlib.tanh


def test_signatures_load_nothing_until_one_is_asked_for():
    run_python("""
        import sys, varlib
        varlib.ones(2).ravel().max(0), varlib.max.__doc__
        assert not {"inspect", "varlib._core.signatures"} & sys.modules.keys()
    """)


def test_the_program_that_mypy_checks_also_runs():
    program = runpy.run_path(str(Path(__file__).parents[1] / "typing" / "user_program.py"))
    assert len(program["losses"]) == 4
