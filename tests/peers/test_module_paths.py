"""What varlib shares with PyTorch can be imported from the module where PyTorch defines it."""

import importlib
import inspect
import pkgutil

import public_api

import varlib

# Private parts of PyTorch that varlib does not mirror, with what they define.
PRIVATE_HOMES = {
    "torch._C": "its extension",
    "torch._jit_internal": "the decorators of jit",
    "torch.jit._script": "script",
    "torch.jit._trace": "trace",
    "torch._tensor_str": "set_printoptions",
    "torch.testing._comparison": "assert_close",
    "torch.testing._creation": "make_tensor",
}
# These are written in C, where the name of the type is also what errors and old pickles hold.
OTHER_MODULE = {"Node", "UntypedStorage"}
# Modules of features that PyTorch lacks.
OWN_MODULES = {"varlib.memory"}


def ours(module):
    return module.replace("torch", "varlib", 1)


def theirs(module):
    return module.replace("varlib", "torch", 1)


def shared_names():
    """Each entry whose namesake in PyTorch is a class or a Python function, with that namesake."""
    for entry in public_api.top_entries():
        if not entry.prefix.startswith(("varlib._", *OWN_MODULES)):
            peer = getattr(importlib.import_module(theirs(entry.prefix)), entry.name, None)
            if inspect.isclass(peer) or inspect.isfunction(peer):
                yield entry, peer


def is_private(module):
    return next((home for home in PRIVATE_HOMES if f"{module}.".startswith(f"{home}.")), None)


def test_each_name_is_in_the_module_that_defines_pytorchs():
    shared = list(shared_names())
    public = [(entry, peer) for entry, peer in shared if not is_private(peer.__module__)]
    missing = [
        f"{ours(peer.__module__)}.{entry.name}"
        for entry, peer in public
        if getattr(importlib.import_module(ours(peer.__module__)), entry.name, None)
        is not entry.value
    ]
    assert len(public) > 400 and missing == []
    assert {is_private(peer.__module__) for _, peer in shared} == {None, *PRIVATE_HOMES}


def test_each_class_says_that_it_is_from_that_module():
    elsewhere = {
        entry.name
        for entry, peer in shared_names()
        if inspect.isclass(peer) and inspect.isclass(entry.value)
        if not is_private(peer.__module__) and entry.value.__module__ != ours(peer.__module__)
        if peer.__module__ != "torch.return_types"  # the named results, which are written in C too
    }
    assert elsewhere == OTHER_MODULE


def test_each_module_without_an_underscore_is_one_of_pytorchs():
    names = {module.name for module in pkgutil.walk_packages(varlib.__path__, "varlib.")}
    public = {name for name in names if "._" not in name}
    assert len(public) > 80 and all(map(importlib.import_module, map(theirs, public - OWN_MODULES)))
