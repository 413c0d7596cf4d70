"""Loading pickles and checkpoints that name a class or a function by a module that it has left.

An unpickler imports the module that a stream names, and then asks it for an attribute. So for a
module that is gone, `find_spec` makes a stand-in whose ``__getattr__`` looks in `MOVED`, and a
module that remains gets the same from `keep_old_names`. Neither answers a program's own imports.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import FrameType, ModuleType

#: For each old module, those that now have its names, all within varlib. "module:name" stands for
#: one that was also renamed. Entries are never removed, and follow a name that moves again.
MOVED = {
    "_allocators": "_support.allocators",
    "_hooks": "utils.hooks",
    "_legacy": "_tensor_types",
    "_limits": "_support.limits",
    "_previous": "_support.setting_stack",
    "_settings": "_support.settings _varext",
    "_variadic": "functional",
    "cuda._devices": "cuda",
    "cuda._memory": "cuda.memory",
    "cuda._seeding": "cuda.random",
    "cuda._streams": "cuda.streams",
    "distributions.discrete": "distributions distributions._families",
    "distributions.gamma_family": "distributions",
    "distributions.location_scale": "distributions distributions._families",
    "distributions.transformed": "distributions distributions._families",
    "nn.functional.activations": "nn.functional",
    "nn.functional.attention": "nn.functional",
    "nn.functional.embeddings": "nn.functional",
    "nn.modules.activations": "nn.modules.activation",
    "nn.modules.attention": "nn.modules",
    "nn.modules.containers": "nn.modules.container",
    "nn.modules.convolution": "nn.modules.conv nn.modules.pooling",
    "nn.modules.convolution:_AdaptiveAvgPool": "nn.modules.pooling:_AdaptiveAvgPoolNd",
    "nn.modules.convolution:_AvgPool": "nn.modules.pooling:_AvgPoolNd",
    "nn.modules.convolution:_MaxPool": "nn.modules.pooling:_MaxPoolNd",
    "nn.modules.dropouts": "nn.modules.dropout",
    "nn.modules.dropouts:_Dropout": "nn.modules.dropout:_DropoutNd",
    "nn.modules.embedding": "nn.modules.sparse",
    "nn.modules.linear": "nn.modules.flatten",
    "nn.modules.losses": "nn.modules.loss",
    "nn.modules.normalization": "nn.modules.batchnorm",
    "nn.modules.recurrent": "nn.modules.rnn",
    "optim.first_order": "optim optim._fused",
    "optim.for_scipy": "optim",
    "utils.data.datasets": "utils.data",
    "utils.data.loader": "utils.data",
    "utils.data.loader:_converted": "utils.data:default_convert",
    "utils.data.samplers": "utils.data",
}


def find(module: str, name: str) -> object | None:
    """What `module` once had under this name, if the table knows of it."""
    old = module.removeprefix("varlib.")
    if old == module or name.startswith("__"):
        return None
    for place in (MOVED.get(f"{old}:{name}") or MOVED.get(old, "")).split():
        home, _, new_name = f"varlib.{place}".partition(":")
        __import__(home)
        value: object = getattr(sys.modules[home], new_name or name, None)
        if callable(value):
            return value
    return None


def _is_import(caller: FrameType | None) -> bool:
    """Whether an import statement or importlib is asking, and not on an unpickler's behalf.

    The unpickler that is written in C has no frame, so whatever else asks may be that.
    """
    from opcode import opname

    stack = []
    while caller:
        if not caller.f_code.co_filename.startswith("<frozen importlib._bootstrap"):
            stack.append(caller)
        caller = caller.f_back
    if not stack or any(frame.f_code.co_name == "find_class" for frame in stack):
        return False
    instruction = opname[stack[0].f_code.co_code[stack[0].f_lasti]]
    asker = str(stack[0].f_globals.get("__name__"))
    return instruction.startswith("IMPORT_") or asker in ("importlib", "importlib.util")


def keep_old_names(module: str) -> None:
    """Let unpicklers find in a module the names that have left it."""

    def __getattr__(name: str) -> object:
        value = find(module, name)
        if value is None or _is_import(sys._getframe().f_back):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return value

    vars(sys.modules[module])["__getattr__"] = __getattr__


class _StandInLoader:
    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        keep_old_names(module.__name__)


def find_spec(module: str, caller: FrameType | None) -> ModuleSpec | None:
    """The work of varlib's finder, for one of its modules that has no file."""
    from importlib.machinery import ModuleSpec

    if module.removeprefix("varlib.") not in MOVED or _is_import(caller):
        return None
    return ModuleSpec(module, _StandInLoader())  # type: ignore[arg-type]
