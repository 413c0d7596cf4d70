"""``utils._pytree``: nested containers taken as trees, with anything else at the leaves.

Unlike the trees of varlib's transforms, these go by exact type, take registered classes, and have
a description that is an object of its own.
"""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from types import UnionType
from typing import Any, NamedTuple

from varlib import Size

__all__ = [
    "SUPPORTED_NODES",
    "Context",
    "LeafSpec",
    "PyTree",
    "TreeSpec",
    "_broadcast_to_and_flatten",
    "_register_pytree_node",
    "arg_tree_leaves",
    "register_pytree_node",
    "tree_all",
    "tree_all_only",
    "tree_any",
    "tree_any_only",
    "tree_flatten",
    "tree_is_leaf",
    "tree_iter",
    "tree_leaves",
    "tree_map",
    "tree_map_",
    "tree_map_only",
    "tree_map_only_",
    "tree_structure",
    "tree_unflatten",
]

PyTree = Context = Any
IsLeaf = Callable[[Any], bool] | None


class NodeDef(NamedTuple):
    type: Any
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Any]]  # gives the children and a context
    unflatten_fn: Callable[[list[Any], Any], Any]


SUPPORTED_NODES: dict[Any, NodeDef] = {}


def register_pytree_node(
    cls: Any,
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Any]],
    unflatten_fn: Callable[[list[Any], Any], Any],
    **for_export: object,
) -> None:
    """Have the functions here look into a class. The options serve only PyTorch's exporter."""
    if cls in SUPPORTED_NODES:
        raise ValueError(f"register_pytree_node: {cls} is already registered")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn)


_register_pytree_node = _register = register_pytree_node


def _pairs(values: list[Any], keys: list[Any]) -> Iterable[tuple[Any, Any]]:
    return zip(keys, values, strict=True)


_register(tuple, lambda x: (x, None), lambda items, _: tuple(items))
_register(Size, lambda x: (x, None), lambda items, _: tuple(items))  # a map may give any items
_register(list, lambda x: (x, None), lambda items, _: items)
_register(deque, lambda x: (x, x.maxlen), deque)
_register(dict, lambda x: (x.values(), [*x]), lambda *both: dict(_pairs(*both)))
_register(OrderedDict, lambda x: (x.values(), [*x]), lambda *both: OrderedDict(_pairs(*both)))
_register(
    defaultdict,
    lambda x: (x.values(), [x.default_factory, [*x]]),
    lambda items, context: defaultdict(context[0], _pairs(items, context[1])),
)
# It stands for every named tuple, and for those that ops such as max return.
_register(NamedTuple, lambda x: (x, type(x)), lambda items, cls: getattr(cls, "_make", cls)(items))


def _node_type(tree: Any, is_leaf: IsLeaf) -> Any:
    """The key in `SUPPORTED_NODES`, or None for a leaf."""
    if is_leaf is not None and is_leaf(tree):
        return None
    if (cls := type(tree)) in SUPPORTED_NODES:
        return cls
    is_named = issubclass(cls, tuple) and hasattr(cls, "__match_args__")
    return NamedTuple if is_named else None


class TreeSpec:
    """The form of a tree without its leaves."""

    def __init__(self, type: Any, context: Any, children_specs: list[TreeSpec]) -> None:
        self.type, self.context, self.children_specs = type, context, children_specs
        self.num_children = len(children_specs)
        self.num_leaves: int = 1 if type is None else sum(c.num_leaves for c in children_specs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.type, *self.children_specs))

    def __repr__(self) -> str:
        if self.type is None:
            return "*"
        return f"TreeSpec({self.type.__name__}, {self.context}, {self.children_specs})"

    def is_leaf(self) -> bool:
        return self.type is None

    def children(self) -> list[TreeSpec]:
        return list(self.children_specs)

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"unflatten: {self} has {self.num_leaves} leaves, not {len(leaves)}")
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> Any:
        if self.type is None:
            return next(leaves)
        children = [child._build(leaves) for child in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(children, self.context)

    def flatten_up_to(self, tree: Any) -> list[Any]:
        """The parts of `tree` that lie where this form has leaves."""
        if self.type is None:
            return [tree]
        pairs = zip(self.children_specs, self._children_of(tree), strict=True)
        return [leaf for spec, child in pairs for leaf in spec.flatten_up_to(child)]

    def _children_of(self, tree: Any) -> list[Any]:
        """In this node's order, since dicts match by their keys alone."""
        if self.type in _DICTS and type(tree) in _DICTS:
            keys = self.context[1] if self.type is defaultdict else self.context
            if tree.keys() == set(keys):
                return [tree[key] for key in keys]
        elif _node_type(tree, None) is self.type:
            children, context = SUPPORTED_NODES[self.type].flatten_fn(tree)
            if context == self.context and len(children := list(children)) == self.num_children:
                return list(children)
        raise ValueError(f"expected a tree of the form {self}, not {tree_structure(tree)}")


_DICTS = (dict, OrderedDict, defaultdict)


class LeafSpec(TreeSpec):
    def __init__(self) -> None:
        super().__init__(None, None, [])


_LEAF = LeafSpec()


def _flatten(tree: Any, is_leaf: IsLeaf, leaves: list[Any]) -> TreeSpec:
    if (kind := _node_type(tree, is_leaf)) is None:
        leaves.append(tree)
        return _LEAF
    children, context = SUPPORTED_NODES[kind].flatten_fn(tree)
    return TreeSpec(kind, context, [_flatten(child, is_leaf, leaves) for child in children])


def tree_flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    leaves: list[Any] = []
    return leaves, _flatten(tree, is_leaf, leaves)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"tree_unflatten: expected a TreeSpec, not {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_is_leaf(tree: Any, is_leaf: IsLeaf = None) -> bool:
    return _node_type(tree, is_leaf) is None


def tree_leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    return tree_flatten(tree, is_leaf)[0]


def tree_iter(tree: Any, is_leaf: IsLeaf = None) -> Iterator[Any]:
    return iter(tree_leaves(tree, is_leaf))


def arg_tree_leaves(*args: Any, **kwargs: Any) -> list[Any]:
    return tree_leaves((args, kwargs))


def tree_structure(tree: Any, is_leaf: IsLeaf = None) -> TreeSpec:
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: IsLeaf = None) -> Any:
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: IsLeaf = None) -> Any:
    """Call the function for its effect on each leaf, and give the tree itself."""
    tree_map(func, tree, *rests, is_leaf=is_leaf)
    return tree


def _only(kinds: Any, func: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`kinds` is what ``isinstance`` takes, or a predicate."""
    if isinstance(kinds, (type, tuple, UnionType)):
        return lambda leaf: func(leaf) if isinstance(leaf, kinds) else leaf
    return lambda leaf: func(leaf) if kinds(leaf) else leaf


def tree_map_only(kinds: Any, /, func: Any, tree: Any, is_leaf: IsLeaf = None) -> Any:
    return tree_map(_only(kinds, func), tree, is_leaf=is_leaf)


def tree_map_only_(kinds: Any, /, func: Any, tree: Any, is_leaf: IsLeaf = None) -> Any:
    return tree_map_(_only(kinds, func), tree, is_leaf=is_leaf)


def tree_all(pred: Callable[[Any], bool], tree: Any, is_leaf: IsLeaf = None) -> bool:
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: Callable[[Any], bool], tree: Any, is_leaf: IsLeaf = None) -> bool:
    return any(map(pred, tree_leaves(tree, is_leaf)))


def tree_all_only(kinds: Any, /, pred: Any, tree: Any, is_leaf: IsLeaf = None) -> bool:
    return all(pred(leaf) for leaf in tree_leaves(tree, is_leaf) if isinstance(leaf, kinds))


def tree_any_only(kinds: Any, /, pred: Any, tree: Any, is_leaf: IsLeaf = None) -> bool:
    return any(pred(leaf) for leaf in tree_leaves(tree, is_leaf) if isinstance(leaf, kinds))


def _broadcast_to_and_flatten(
    tree: Any, treespec: TreeSpec, is_leaf: IsLeaf = None
) -> list[Any] | None:
    """A value for each leaf of the form, where one may stand for a subtree. None if they differ."""
    values, prefix = tree_flatten(tree, is_leaf)
    try:
        parts = prefix.flatten_up_to(treespec.unflatten([None] * treespec.num_leaves))
    except ValueError:
        return None
    return [value for value, part in zip(values, parts, strict=True) for _ in tree_leaves(part)]
