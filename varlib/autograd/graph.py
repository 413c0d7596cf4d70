"""Looking at a recorded graph, and deciding how it keeps what it saves."""

from __future__ import annotations

from varlib._functions import _increment_version, _tuple_from
from varlib._support.dtypes import name_of_dtype
from varlib._support.setting_stack import PreviousSettings
from varlib._varext import Node, Variable, _swap_saved_hooks

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from typing import Any

__all__ = ["Node", "increment_version", "save_on_cpu", "saved_tensors_hooks", "to_dot"]


class saved_tensors_hooks:
    """In this block and thread, ops keep ``pack_hook(x)`` in place of each ``x`` that they save.

    The backward pass calls ``unpack_hook`` on that to get the values back. Of nested blocks, only
    the innermost applies.
    """

    def __init__(
        self, pack_hook: Callable[[Variable], Any], unpack_hook: Callable[[Any], Variable]
    ) -> None:
        if not (callable(pack_hook) and callable(unpack_hook)):
            raise TypeError("saved_tensors_hooks: both hooks must be callable")
        self.pack_hook = pack_hook
        self.unpack_hook = unpack_hook
        self._previous = PreviousSettings()

    def __enter__(self) -> None:
        self._previous.push(_swap_saved_hooks((self.pack_hook, self.unpack_hook)))

    def __exit__(self, *exception: object) -> None:
        _swap_saved_hooks(self._previous.pop())


class save_on_cpu(saved_tensors_hooks):
    """In this block, ops keep what they save on the CPU. The options choose only speed."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(lambda x: (x.cpu(), x.device), lambda kept: kept[0].to(kept[1]))


def increment_version(tensor: Variable | Iterable[Variable]) -> None:
    """Tell autograd of a write that it did not see, such as one through NumPy."""
    for x in [tensor] if isinstance(tensor, Variable) else tensor:
        _increment_version(x)


def _quoted(*lines: str) -> str:
    """A DOT string that shows the lines as they are."""
    text = "\n".join(line for line in lines if line)
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"}
    return '"' + shown.translate(str.maketrans(escapes)) + '"'


def _variable_style(variable: Variable, names: dict[int, str], color: str) -> str:
    dtype = name_of_dtype(variable.dtype)
    label = _quoted(names.get(id(variable), ""), f"{dtype} {list(variable.shape)}")
    return f"label={label}, style=filled, fillcolor={color}"


def _statements(outputs: list[Variable], names: dict[int, str]) -> Iterator[str]:
    numbers: dict[Node, int] = {}
    waiting: list[Node] = []

    def identifier(node: Node) -> str:
        if node not in numbers:
            numbers[node] = len(numbers)
            waiting.append(node)
        return f"n{numbers[node]}"

    for position, output in enumerate(outputs):
        yield f"out{position} [{_variable_style(output, names, 'palegreen')}]"
        if output.grad_fn is not None:
            yield f"{identifier(output.grad_fn)} -> out{position}"
    while waiting:
        node = waiting.pop()
        if type(node).__name__ == "AccumulateGrad":
            yield f"{identifier(node)} [{_variable_style(node.variable, names, 'lightblue')}]"
        else:
            yield f"{identifier(node)} [label={_quoted(type(node).__name__)}]"
        for source, _ in node.next_functions:
            if source is not None:
                yield f"{identifier(source)} -> {identifier(node)}"


def to_dot(
    outputs: Variable | Iterable[Variable], names: Mapping[str, Variable] | None = None
) -> str:
    """The graph behind the outputs in Graphviz's DOT language, with arrows as values flow.

    `names` gives labels to leaves and outputs, as ``dict(model.named_parameters())`` would.
    """
    variables = [outputs] if isinstance(outputs, Variable) else [*_tuple_from(outputs, "to_dot")]
    for variable in variables:
        if not isinstance(variable, Variable):
            raise TypeError(f"to_dot: outputs must be Variables, not {type(variable).__name__}")
    labels = {id(variable): str(name) for name, variable in (names or {}).items()}
    statements = ["node [shape=box]", *_statements(variables, labels)]
    return "digraph {\n" + "".join(f"  {statement};\n" for statement in statements) + "}\n"
