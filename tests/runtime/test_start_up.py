"""`import varlib` loads next to nothing, and the rest behaves as if it had been there all along."""

import pickle
import pkgutil

import pytest
from support import run_python

import varlib
from varlib import _composed

# These import nothing, so their locks can be taken in any order.
EMPTY_PACKAGES = ["varlib._composed", "varlib._core", "varlib._support", "varlib.utils"]


def test_import_loads_only_the_extension_and_the_list_of_ops():
    loaded = run_python("""
        import math, sys
        before = set(sys.modules)
        import varlib
        (varlib.ones(2, requires_grad=True) * 2).sum().backward()
        print(*sorted(set(sys.modules) - before))
    """)
    assert loaded.split() == ["varlib", "varlib._functions", "varlib._varext"]


def test_every_composed_op_is_listed_under_its_family():
    families = {module.name for module in pkgutil.iter_modules(_composed.__path__)}
    without_ops = {"blocks", "compose", "factors", "operands", "rnn_cell"}
    assert families - without_ops == set(varlib._functions._COMPOSED)
    added = run_python("""
        import importlib, varlib
        spaces = vars(varlib._varext), vars(varlib.Variable)
        before = [len(space) for space in spaces]
        for family, (functions, methods) in varlib._functions._COMPOSED.items():
            for space, names in zip(spaces, (functions, methods)):
                assert all(space[name.replace(".", "_")]._overloads for name in names.split())
        print([len(space) for space in spaces] == before)
    """)
    assert added.strip() == "True"


@pytest.mark.parametrize(
    "first_use",
    [
        "x.repeat_interleave(2).tolist() == [1, 1, 2, 2]",
        "x.clone().nan_to_num_().tolist() == [1, 2]",
        "reversed(x).tolist() == [2, 1]",
        "varlib.fmax(x, -x, out=varlib.empty(2)).tolist() == [1, 2]",
        "'last dimension' in varlib.inner.__doc__",
        "list(varlib.inner.__signature__.parameters) == ['input', 'other', 'out']",
        f"pickle.loads({pickle.dumps(varlib.ravel)!r})(x).tolist() == [1, 2]",
    ],
)
def test_any_use_of_a_composed_op_can_be_the_first(first_use):
    run_python(f"import pickle, varlib\nx = varlib.tensor([1.0, 2.0])\nassert {first_use}")


def test_an_op_whose_import_failed_can_be_tried_again():
    run_python("""
        import sys, varlib
        sys.modules["varlib._composed.shapes"] = None
        try:
            varlib.ones(2, 2).ravel()
        except ImportError:
            del sys.modules["varlib._composed.shapes"]
        assert sys.modules.get("varlib._composed.shapes", "absent") == "absent"
        assert varlib.ones(2, 2).ravel().shape == (4,)
    """)


def test_dir_and_import_star_have_the_names_that_load_later():
    run_python("""
        import random, varlib
        assert {"no_grad", "nn", "einsum", "dstack", "FloatTensor"} <= set(dir(varlib))
        from varlib import *
        assert (no_grad, autograd, finfo) == (varlib.no_grad, varlib.autograd, varlib.finfo)
        assert random.__name__ == "random"
    """)


@pytest.mark.parametrize(
    "first_use",
    [
        "varlib.no_grad",
        "varlib.from_dlpack",
        "varlib.conv1d",
        "varlib.func",
        "varlib.optim",
        "varlib.linalg",
        "varlib.distributions",
        "varlib.utils.checkpoint",
        "varlib._varext.grad(x * x, x, varlib.ones(2, 1), is_grads_batched=True)",
    ],
)
def test_a_package_is_imported_before_its_modules(first_use):
    """Otherwise two threads can take their import locks in opposite orders, and one raises."""
    too_early = run_python(f"""
        import sys, varlib
        def check(event, args):
            if event == "import" and args[0].startswith("varlib."):
                package = args[0].rpartition(".")[0]
                if package not in sys.modules and package not in {EMPTY_PACKAGES}:
                    print(args[0])
        sys.addaudithook(check)
        x = varlib.ones(1, requires_grad=True)
        {first_use}
    """)
    assert too_early == ""
