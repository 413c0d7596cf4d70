"""Trials that spoil a call's arguments."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from . import specimens
from .aftermath import state_of, use, variables_in
from .arguments import Call, Group, Source, Tensor, parsed
from .supervisor import Fault, allowing_refusal


def _sources(text):
    return [Source(x.strip()) for x in text.replace("\n", ";").split(";") if x.strip()]


INTEGERS = _sources("""
    0; 1; -1; 2; -2; 5; 63; 64; 65; -65; 2**31 - 1; 2**31; -2**31; 2**32; 2**32 + 1; 2**40; 2**61
    2**62; -2**62; 2**63 - 1; 2**63 - 2; 2**63; -2**63; 1 - 2**63; 10**30; Index(2**62)
""")
REALS = _sources("nan; inf; -inf; 1e308; -1e308; 5e-324; -0.0; 0.0; 1.0; -1.0; 1e18; 2**62; -2**63")
OTHERS = _sources(r"""
    None; ...; True; False; 1j; ''; 'text'; '\0'; '\udc80'; 'meta'; b'bytes'; (); []; {}; [None]
    [[]]; object(); int; identity; slice(None); Refuser(); Index(None); circular(); nested(1.0, 65)
    nested(1.0, 2, 2**16 + 1); nested([], 40, 2); range(10**18); Endless(10**18); Endless(-1)
    itertools.count(); np.ones(3); np.ones((2**40, 0)); np.array(['a']); np.float32(1); np.int8(-1)
    varlib.bool; varlib.uint8; varlib.int64; varlib.float32; varlib.Storage(); varlib.Generator()
    varlib.Size([2**62] * 3); Variable; blank(Variable); blank(Subclass); cleared(Subclass(3))
    blank(nn.Linear); blank(varlib.Size); blank(varlib.Storage); blank(varlib.Generator); node()
    cleared(node()); cleared(accumulator()); cleared(context()); abandoned_context(); ones()
    ones(0); ones(3, 3); cleared(network())
""")
# These are slow to refuse, since only counting their items tells them from a long list.
ENDLESS = _sources("itertools.repeat(1); itertools.repeat(leaf(ones())); Endless(2)")
STEPS = re.findall(
    r"\w+",
    """
    leaf result view stale_view with_grad cleared_graph cleared_view volatile meta expanded
    transposed shrunken shared borrowed subclassed lying replaced huge_values lowest_values
    infinite undefined zero left_behind lagged_behind stand_in overriding as_complex as_half
""",
)
OUTS = [parsed("float64[0]")] * 2 + [
    parsed(text) for text in ("float64[2]", "(float64[0], int64[0])", "[float64[2], float64[0]]")
]
HUGE = [2**31, 2**32 + 1, 2**40, 2**56, 2**62]
# What these do before they fail stays done, as in PyTorch.
PARTLY_DONE = re.compile(r"backward|\.apply|_apply_function|_apply_class|^mapped")


def _is_number(part, kind):
    pattern = r"-?\d+" if kind is int else r"-?(\d*\.\d.*|inf|nan|\de.*)"
    return isinstance(part, Source) and re.fullmatch(pattern, part.text)


def _affordable(x):
    """A vast tensor can exist only on the meta device, unless it is empty."""
    return x.then("meta") if math.prod(x.shape) > 100_000 else x


def _other_shape(shape, rng):
    at = rng.randrange(len(shape) + 1)
    return rng.choice(
        [
            (),
            (0,),
            shape[1:],
            shape[::-1],
            (*shape[:at], rng.choice([0, 1, 2, 7]), *shape[at + 1 :]),
            (*shape[:at], rng.choice([0, 1, 2]), *shape[at:]),
            (*shape[:at], rng.choice(HUGE), *shape[at + 1 : -1], 0),
            (1,) * (64 - len(shape)) + shape,
        ]
    )


def _spoiled_tensor(x, rng):
    kind = rng.random()
    if kind < 0.55:
        return x.then(rng.choice(STEPS))
    if kind < 0.85:
        return _affordable(replace(x, shape=_other_shape(x.shape, rng)))
    with np.errstate(all="ignore"):
        return replace(x, values=x.values.astype(rng.choice(specimens.DTYPES)))


def _spoiled_group(group, rng):
    if group.kind not in (list, tuple):
        return rng.choice(OTHERS)
    items = group.items
    filled = [(rng.choice(INTEGERS),) * len(items), items[:1] * 64, items[:1] * 65]
    return Group(group.kind, rng.choice([(), items[1:], items * 2, items[::-1], *filled]))


def _spoiled(part, rng):
    """Mostly something of the same type, which gets past the parser."""
    if rng.random() < 0.2:
        return rng.choice(ENDLESS if rng.random() < 0.002 else OTHERS + INTEGERS[:3] + REALS[:2])
    if isinstance(part, Tensor):
        return _spoiled_tensor(part, rng)
    if isinstance(part, Group):
        return _spoiled_group(part, rng)
    if _is_number(part, int) or _is_number(part, float):
        return rng.choice(INTEGERS if _is_number(part, int) else REALS)
    if part.text in ("True", "False"):
        return Source(str(part.text == "False"))
    if part.text.endswith(")") and rng.random() < 0.5:
        return Source(rng.choice(["cleared({})", "blank(type({}))"]).format(part))
    return rng.choice(rng.choice([INTEGERS, REALS, OTHERS]))


def spoil_one_part(call, rng):
    parts = call.parts()
    if not parts:
        return replace(call, args=(rng.choice(OTHERS),))
    position = rng.randrange(len(parts))
    return call.with_part(position, _spoiled(parts[position], rng))


def add_keyword(call, rng, spoiling=0.6):
    if not call.optional:
        return spoil_one_part(call, rng) if spoiling else call
    key, value = rng.choice(list(call.optional.items()))
    value = rng.choice(OUTS) if key == "out" else value
    value = _spoiled(value, rng) if rng.random() < spoiling else value
    return replace(call, kwargs={**call.kwargs, key: value})


def change_all_tensors(call, rng):
    return change_to(call, rng.choice(STEPS))


def change_sizes_alike(call, rng):
    """Sizes that were equal stay equal, so the operands still fit each other."""
    new_sizes = {}

    def resized(x):
        for size in x.shape:
            new_sizes.setdefault(size, rng.choice([size, size, 0, 0, 1, rng.choice(HUGE)]))
        return replace(x, shape=tuple(new_sizes[size] for size in x.shape))

    return _on_one_device(call.with_tensors(resized))


def add_dimensions(call, rng):
    rank = max((len(x.shape) for x in call.parts() if isinstance(x, Tensor)), default=0)
    huge = rng.choice(HUGE)
    batch = rng.choice([(huge,), (huge, 0), (0, huge), (1,) * (64 - rank), (1,) * (63 - rank)])
    return _on_one_device(call.with_tensors(lambda x: replace(x, shape=batch + x.shape)))


def _on_one_device(call):
    needs_meta = any(isinstance(x, Tensor) and _affordable(x) is not x for x in call.parts())
    return change_to(call, "meta") if needs_meta else call


def change_to(call, step):
    return call.with_tensors(lambda x: x.then(step))


def vary_kind(call, rng):
    """The calls that are described have plain tensors of float32 and float64."""
    step = rng.choice(["as_complex", "as_complex", "as_half", "as_bfloat16", "overriding"])
    return change_to(call, step) if rng.random() < 0.3 else call


def make_count_huge(call, rng):
    parts = call.parts()
    places = [i for i, part in enumerate(parts) if _is_number(part, int)]
    places += [key for key, value in call.optional.items() if _is_number(value, int)]
    place, count = rng.choice(places or [None]), Source(str(rng.choice(HUGE)))
    if isinstance(place, str):
        return replace(call, kwargs={**call.kwargs, place: count})
    return call.with_part(place, count)


def change_count(call, rng):
    return replace(call, args=rng.choice([call.args[:-1], call.args + call.args[-1:] * 70, ()]))


MUTATIONS = {
    spoil_one_part: 50,
    add_keyword: 18,
    change_sizes_alike: 18,
    add_dimensions: 7,
    change_all_tensors: 6,
    change_count: 1,
}


@dataclass(frozen=True)
class Mutant:
    call: Call

    @classmethod
    def draw(cls, call, rng):
        for mutate in rng.choices(list(MUTATIONS), MUTATIONS.values(), k=rng.choice([1, 1, 2])):
            call = mutate(call, rng)
        return cls(change_to(call, rng.choice(["leaf", "result"])) if rng.random() < 0.3 else call)

    def __str__(self):
        return repr(self.call)

    def run(self):
        arguments = None
        with allowing_refusal():
            arguments = self.call.make()
        if arguments is None:
            return "not made"
        operands = variables_in(arguments)[:8]
        before = list(map(state_of, operands))
        with allowing_refusal():
            use(self.call.function(*arguments[0], **arguments[1]))
            return "accepted"
        if not PARTLY_DONE.search(self.call.name) and before != list(map(state_of, operands)):
            raise Fault("refused, but changed an operand")
        return "refused"


class Vast(Mutant):
    """Operands that take no memory, however large, and so do nothing to end a loop over them."""

    @classmethod
    def draw(cls, call, rng):
        call = rng.choice([change_sizes_alike, change_sizes_alike, add_dimensions])(call, rng)
        call = make_count_huge(call, rng) if rng.random() < 0.4 else call
        return cls(change_to(call, "leaf") if rng.random() < 0.5 else call)
