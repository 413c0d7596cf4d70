"""Answering imports of ``torch`` and its submodules.

``torch`` is a module of its own, since its name and version differ from varlib's. It takes each
attribute from varlib on first use, so what a library assigns to it is seen by all who import torch
and never by varlib's own code. Each submodule is varlib's very module, under a second name.
"""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

import varlib
from varlib._compat.version import __version__ as torch_version
from varlib._support.absent import explanation
from varlib._varext import _quicken_module

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.metadata import Distribution, DistributionFinder

_torch = ModuleType("torch", "varlib, standing in for PyTorch.")

# Here they are plain modules, so without a path Python would not ask us about their submodules.
_PACKAGES_IN_PYTORCH = ("varlib.jit", "varlib.testing")


def _own(name: str) -> str:
    """PyTorch also installs functorch, the older name of ``torch.func``."""
    return "varlib.func" if name == "functorch" else "varlib" + name.removeprefix("torch")


def _name_loaded_modules() -> None:
    """Programs look in sys.modules for them. Python also leaves alone what it finds there, where
    importing ``torch.autograd.gradcheck`` would put that module in place of the function."""
    for name, module in list(sys.modules.items()):
        if not name.startswith("varlib.") or module is None:
            continue
        if not getattr(module.__spec__, "_initializing", False):
            sys.modules.setdefault("torch" + name.removeprefix("varlib"), module)
        if name in _PACKAGES_IN_PYTORCH:
            vars(module).setdefault("__path__", [])


def _attribute(name: str) -> object:
    value = getattr(varlib, name)
    if isinstance(value, ModuleType):
        _name_loaded_modules()
    return value if name == "__all__" else vars(_torch).setdefault(name, value)


def _exists(name: str) -> bool:
    from importlib.util import find_spec

    try:
        return name in sys.modules or (name != "varlib.__main__" and find_spec(name) is not None)
    except ModuleNotFoundError:
        return False


def _refuse_import(name: str, asker: str = "_find_and_load") -> None:
    """Raise if an import is asking. To ``importlib.util.find_spec`` the answer is None."""
    askers, frame = [], sys._getframe(2)
    while frame.f_code.co_filename.startswith("<frozen importlib._bootstrap") and frame.f_back:
        askers.append(frame.f_code.co_name)
        frame = frame.f_back
    if asker not in askers:
        return
    parent, _, last = name.rpartition(".")
    lack = f"varlib stands in for torch, and lacks it{explanation(name.split('.')[1])}"
    if "_handle_fromlist" in askers:  # which would swallow a ModuleNotFoundError
        raise ImportError(f"cannot import name {last!r} from {parent!r}: {lack}", name=parent)
    raise ModuleNotFoundError(f"No module named {name!r}: {lack}", name=name)


class _Importer:
    """It comes first in ``sys.meta_path``, so that an installed PyTorch is never found."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == "torch":
            return _torch.__spec__
        if not name.startswith("torch.") and name != "functorch":
            return None
        if _exists(_own(name)):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        _refuse_import(name)
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return _torch if spec.name == "torch" else None

    def exec_module(self, module: ModuleType) -> None:
        """An import gives what this leaves in sys.modules."""
        if module is not _torch:
            sys.modules[module.__name__] = import_module(_own(module.__name__))
        _name_loaded_modules()

    def find_distributions(self, context: DistributionFinder.Context) -> Iterator[Distribution]:
        """So ``importlib.metadata.version("torch")`` agrees with ``torch.__version__``."""
        if str(context.name).lower() != "torch":
            return
        from importlib.metadata import Distribution
        from pathlib import Path

        class StandIn(Distribution):
            def read_text(self, filename: str) -> str | None:
                metadata = f"Name: torch\nVersion: {torch_version}\nSummary: {_torch.__doc__}\n"
                return metadata if filename == "METADATA" else None

            def locate_file(self, path: object) -> Path:  # type: ignore[override, unused-ignore]
                return Path(varlib.__file__).parents[1] / str(path)

        yield StandIn()


class _LastFinder:
    """``from torch.nn import x`` looks for an absent submodule under the package's own name."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name.startswith("varlib."):
            _refuse_import("torch" + name.removeprefix("varlib"), "_handle_fromlist")


_importer = _Importer()


def is_installed() -> bool:
    return _importer in sys.meta_path  # type: ignore[comparison-overlap, unused-ignore]


def install() -> None:
    spec = ModuleSpec("torch", _importer, origin=varlib.__file__)  # type: ignore[arg-type]
    spec.submodule_search_locations = list(varlib.__path__)
    vars(_torch).update({name: value for name, value in vars(varlib).items() if name[0] != "_"})
    vars(_torch).update(
        __spec__=spec,
        __loader__=_importer,
        __package__="torch",
        __path__=spec.submodule_search_locations,
        __file__=varlib.__file__,
        __version__=torch_version,
        __getattr__=_attribute,
        __dir__=lambda: sorted({*vars(_torch), *dir(varlib)}),
    )
    sys.modules["torch"] = _torch
    _quicken_module("torch")
    sys.meta_path.insert(0, _importer)
    sys.meta_path.append(_LastFinder)
    _name_loaded_modules()
