"""Finds everything that can be called, and describes a call of each.

A call that is valid gets furthest once one thing in it is spoiled. The ops' records supply most of
them, `WRITTEN_OUT` has those whose arguments have a structure, and the rest are guessed from
signatures.
"""

import functools
import importlib
import inspect
import pkgutil
import re
from dataclasses import replace

from ops.cases import cases
from ops.dtypes import FLOAT32, FLOAT64, INT64
from ops.records import OPS

import varlib
from varlib import _varext

from .arguments import Call, Source, described, parsed, parsed_call

TAKE_RAW_ADDRESSES = re.compile(
    "user_allocator|_cuda_install|_cuda_borrow|_cuda_set_stream|Pluggable"
)
SKIPPED_PACKAGES = ("varlib.cuda",)  # tests/gpu has these, on a driver of its own
OPTIONS = "'lr': 0.1, 'weight_decay': 0.1, 'maximize': False, 'params': [with_grad(float64[3, 3])]"
STEP = "'step': float32[()]"

WRITTEN_OUT = f"""
Variable([[1.0, 2], [3, True]], None, False, True)
Variable(2, 3)
Variable(float64[3], creator=node())
Subclass(float64[3], requires_grad=True)
Subclass(float64[3])
Variable.__init__(float64[3], [1.0, 2.0], requires_grad=True)
Variable.__setstate__(float64[3], (float64[2], float64[2], {{0: identity}}, True, False))
Variable.__getitem__(float64[3, 4, 2], (1, slice(0, 3, 2), None, ...))
Variable.__getitem__(float64[3, 4, 2], (int64[2], slice(1, None), [0, 1]))
Variable.__getitem__(float64[3, 4, 2], bool[3, 4])
Variable.__getitem__(float64[3, 4], 1)
Variable.__setitem__(float64[3, 4], (1, 2), 0.5)
Variable.__setitem__(float64[3, 4, 2], (1, slice(0, 4, 1)), float64[4, 2])
Variable.__setitem__(float64[3, 4, 2], (int64[3], slice(None)), float64[3, 4, 2])
Variable.__setitem__(float64[3, 4], bool[3, 4], 1.5)
Variable.__contains__(float64[3, 4], 0.5)
Variable.__dlpack__(float64[3, 4], max_version=(1, 0), dl_device=(1, 0), copy=True)
Variable.as_subclass(float64[3], Subclass)
Variable.backward(result(float64[3]), float64[3], True, True, [leaf(float64[3])])
Variable.data.__set__(float64[3], float64[2, 2])
Variable.grad.__set__(float64[3], float64[3])
Variable.grad_fn.__set__(float64[3], node())
Variable.backward_hooks.__set__(result(float64[3]), {{0: identity}})
varlib.autograd.backward([result(float64[3]), result(float64[()])], [float64[3], None])
varlib.autograd.grad([result(float64[3])], [leaf(float64[3])], [float64[3]], allow_unused=True)
varlib.autograd.grad(result(float64[3]), leaf(float64[3]), float64[2, 3], is_grads_batched=True)
varlib.autograd.functional.hessian(square, float64[3])
varlib.tensor([[1.0, float64[()]], np.ones(2)], dtype=varlib.float64)
varlib.einsum('bij,bjk->bik', float64[2, 3, 4], float64[2, 4, 5])
varlib.einsum(float64[3, 3], [0, 0], float64[3, 4], [0, 1], [1])
varlib.from_dlpack(float64[3, 4])
varlib.from_numpy(np.ones((2, 3)))
varlib.tensor([ArrayLike(np.ones(2, 'uint16')), ArrayLike(np.ones(2))])
Variable.__array_ufunc__(float64[3], np.add, '__call__', np.ones(3), float64[3])
operator.matmul(np.ones((2, 3)), float64[3])
varlib.set_rng_state(varlib.get_rng_state())
jvp_under_no_grad(square, float64[3])
mapped(mixture, leaf(float64[3, 3]), float64[3, 3])
mapped(Variable.add_, float64[3, 4], float64[3, 4])
mapped(Variable.__getitem__, float64[3, 4], int64[3])
mapped(Product.apply, leaf(float64[3, 2]), leaf(float64[3, 2]))
mapped(varlib.matmul, float64[2, 3, 4], float64[4, 2], in_dims=(0, None), chunk_size=1)
mapped(varlib.linalg.solve, float64[2, 3, 3], float64[3, 2], in_dims=(0, 1), out_dims=1)
Variable.add_(escaped(float64[3, 4]), escaped(float64[2, 4]))
Variable.backward(escaped(result(float64[3])))
_varext._into_level(float64[3, 4], escaped(float64[3]))
_varext._out_of_level(float64[4], escaped(float64[3]))
_varext._share_elements(float64[3, 4], float64[3])
varlib.Size([2, 3])
varlib.save({{'a': [float64[3], 1]}}, io.BytesIO())
memoryview(float64[3, 4])
Product.apply(leaf(float64[3]), leaf(float64[3]))
Scripted.apply(leaf(float64[3]), (float64[3], 1), [float64[2]], [], [], (float64[3], None))
Scripted.apply(leaf(float64[3]), float64[3], [None], [float64[3]], [float64[3]], float64[3])
with_hooks(leaf(float64[3]), float64[3], (float64[3],), (float64[3], float64[3]))
unpacked_as(leaf(float64[3]), float64[3])
step_with(_varext._sgd_step, {{{OPTIONS}, 'momentum': 0.5, 'dampening': 0, 'nesterov': True}},
    {{'momentum_buffer': float64[3, 3]}})
step_with(_varext._adam_step, {{{OPTIONS}, 'betas': (0.9, 0.9), 'eps': 0.1, 'amsgrad': False,
    'decoupled_weight_decay': True}}, {{{STEP}, 'exp_avg': float64[3, 3],
    'exp_avg_sq': float64[3, 3]}})
step_with(_varext._rmsprop_step, {{{OPTIONS}, 'alpha': 0.9, 'eps': 0.1, 'momentum': 0.5,
    'centered': True}}, {{}})
step_with(_varext._adagrad_step, {{{OPTIONS}, 'lr_decay': 0.1, 'eps': 0.1,
    'initial_accumulator_value': 0.5}}, {{{STEP}, 'sum': float64[3, 3]}})
_varext._lbfgs_direction(float64[3], [float64[3]], [float64[3]], [0.5], 0.5)
_varext._apply_function(Product._backward_cls, Product.forward, None, (leaf(float64[3]), 2.0))
_varext._apply_class(Product, leaf(float64[3]), 2.0)
_varext._broadcast_all(float64[3, 1], 2.0, float64[4])
_varext._plain_common_shape((3, 1), (4,))
_varext._surely_within(float64[3, 4], 0, 1.0)
_varext._call_in_turn({{'a': network(), 'b': identity}}, float64[2, 3])
_varext._skip_getattr(nn.Linear)
_varext._distinct_members(network(), '_parameters', '', nn.Module.named_modules)
_varext._registry_with(network(), '0')
_varext._find_stand_ins(network(), {{'0.weight': float64[3], 'a': None}})
_varext._put_values([(network(), 'weight', None, float64[3], 'a')])
_varext._put_originals([(network(), 'weight', None, float64[3], 'a')])
_varext._note_changes([(network(), 'weight', None, float64[3], 'a')], {{'a': float64[3]}})
_varext._surely_meets(varlib.distributions.constraints.real_vector, float64[3])
_varext._first_outside(varlib.distributions.Normal(0.0, 1.0),
    {{'loc': varlib.distributions.constraints.unit_interval}}, property)
_varext._replace_member(network(), 'weight', float64[3])
_varext._define_op('misused(x: Tensor, n: int = 1) -> Tensor', None, 15, identity)
varlib.deg2rad(lying(float64[3]), out=float64[0])
replayed(mixture, leaf(float64[3]), float64[3])
replayed_backward(leaf(float64[3]), float64[3])
recording_of(mixture, leaf(ones(3)), ones(3)).replay([leaf(float64[3]), float64[3]])
called_often(mixture, leaf(float64[3]), y=float64[3])
warmed(mixture, leaf(ones(3)), ones(3))(leaf(float64[3]), float64[3])
_varext._make_subclass(Subclass, float64[3], True)
_varext._rebuild_over(float64[3], varlib.Storage(24))
_varext._from_capsule(ones(3).__dlpack__(), True)
_varext._unpickle_extras(float64[3], {{'grad': float64[3], 'attributes': {{'a': 1}}}})
"""

# Every method and attribute of these is tried.
RECEIVERS = """
float64[3, 3]
varlib.Storage(24)
varlib.Generator()
varlib.Size([2, 3])
varlib.device('cpu')
varlib.float32
varlib.strided
varlib.preserve_format
varlib.exp
Variable.exp
varlib.no_grad()
varlib.inference_mode()
ones(3).max(0)
node()
accumulator()
context()
spent(context())
abandoned_context()
network()
nn.ParameterDict({'a': nn.Parameter(ones(3))})
nn.ModuleList([network()])
trained(varlib.optim.Adam)
trained(varlib.optim.LBFGS)
recording_of(mixture, ones(3), ones(3))
warmed(square, ones(3, 3))
warmed(square, ones(3, 3))._replays[0]
varlib.distributions.Gamma(ones(3), ones(3))
varlib.distributions.Categorical(ones(3))
"""

# The first pattern that "name: annotation" matches gives a parameter's value.
GUESSES = [
    (r"params:|parameters:", "[with_grad(float64[3, 3])]"),
    (r"optimizer:", "trained(varlib.optim.Adam)"),
    (r"module\w*:", "network()"),
    (r"(func|function|fn|hook|\w+_hook|closure):|: Callable", "square"),
    (r": (Tensors|Sequence\[Variable)", "[float64[3, 3], float64[3, 3]]"),
    (r"(index|indices): Tensor", "int64[3]"),
    (r"(mask|condition): Tensor", "bool[3, 3]"),
    (r": (Tensor|Operand|Variable)", "float64[3, 3]"),
    (r"dims?: (int|Ints)", "0"),
    (r": (Ints|Sizes|Size|Sequence\[int)|shape:", "(3, 3)"),
    (r": (int|SupportsIndex)|_size:|nbytes:|seed:", "3"),
    (r": (float|Number)", "0.5"),
    (r": (bool|Flag)", "True"),
    (r": str", "'text'"),
    (r"dtype", "varlib.float64"),
    (r"[Dd]evice", "'cpu'"),
    (r": Generator", "varlib.Generator()"),
    (r": memory_format", "varlib.contiguous_format"),
    (r": layout", "varlib.strided"),
    (r"", "float64[3, 3]"),
]


@functools.cache
def _guess(name, annotation):
    return next(parsed(x) for pattern, x in GUESSES if re.search(pattern, f"{name}: {annotation}"))


def _lines(text):
    return text.replace("\n    ", " ").strip().splitlines()


def _op_parameters(overload):
    """Triples of a name, a plausible value and whether it is required by position."""
    declared = overload[overload.index("(") + 1 : overload.rindex(") ->")]
    parameters, by_position = [], True
    for declaration in filter(None, declared.split(", ")):
        name, _, annotation = declaration.lstrip("*").partition(": ")
        if name:
            parameters.append(
                (name, _guess(name, annotation), by_position and "=" not in annotation)
            )
        by_position &= not declaration.startswith("*")
    return parameters


def _signatures(function):
    if isinstance(function, _varext.OpFunction | _varext.OpMethod):
        out = [("out", parsed("float64[0]"), False)] * function._takes_out
        return [_op_parameters(overload) + out for overload in function._overloads]
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return [[(f"_{i}", _guess("", ""), True) for i in range(count)] for count in (1, 2, 3)]
    return [
        [
            (x.name, _guess(x.name, x.annotation), x.default is x.empty and x.kind < x.KEYWORD_ONLY)
            for x in parameters
            if x.kind != x.VAR_KEYWORD
        ]
    ]


def _guessed_calls(name, function, receiver=None):
    for parameters in _signatures(function):
        args = [value for _, value, needed in parameters if needed]
        optional = {key: value for key, value, needed in parameters if not needed}
        yield Call(name, function, (receiver, *args[1:]) if receiver else tuple(args), {}, optional)


def _forms(op):
    if op.has("function"):
        yield f"varlib.{op.name}"
    if op.has("method") and not op.has("function"):
        yield f"Variable.{op.name}"
    if op.has("inplace"):
        yield f"Variable.{op.name}_"
    if op.operator:
        yield f"operator.{op.operator.__name__}"


def _recorded_calls(op):
    """The small samples in the widest dtype, and one in each other kind of dtype."""
    dtypes = [dtype for dtype in (FLOAT64, FLOAT32, INT64) if dtype in op.dtypes] or op.dtypes[:1]
    chosen = cases(op, dtypes[:1]) + [cases(op, [dtype])[0] for dtype in dtypes[1:]]
    chosen = [case for case in chosen if sum(x.size for x in case.arrays) < 2000]
    for name in _forms(op):
        function = Source(name).make()
        for case in chosen[-5:] if op.elementwise else chosen:
            kwargs = {key: described(x) for key, x in case.sample.kwargs.items()}
            optional = {
                key: value
                for parameters in _signatures(function)
                for key, value, needed in parameters[len(case.args) :]
                if not needed
            }
            yield Call(name, function, tuple(map(described, case.args)), kwargs, optional)


def _public_modules(package=varlib):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", []), f"{package.__name__}."):
        if "._" not in found.name and found.name not in SKIPPED_PACKAGES:
            yield from _public_modules(importlib.import_module(found.name))


def _module_members():
    """Each of varlib's own functions and classes, once."""
    found = {}
    for module in [*_public_modules(), _varext]:
        for name in getattr(module, "__all__", dir(module)):
            if name.startswith("__" if module is _varext else "_"):
                continue
            member = getattr(module, name)
            if hasattr(member, "n_sequence_fields"):  # a named tuple, whose code is Python's
                continue
            if callable(member) and str(getattr(member, "__module__", "")).startswith("varlib"):
                found.setdefault(id(member), (f"{module.__name__}.{name}", member))
    return [(name, x) for name, x in found.values() if not TAKE_RAW_ADDRESSES.search(name)]


def _bound(method, receiver):
    return lambda *args, **kwargs: method(receiver.make(), *args, **kwargs)


def _receiver_calls(text):
    receiver = parsed(text)
    cls = type(receiver.make())
    for name in dir(cls):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        if owner in (object, tuple) or name in ("__module__", "__init_subclass__"):
            continue
        member, label = vars(owner)[name], f"{owner.__name__}.{name}"
        if inspect.isdatadescriptor(member):
            yield Call(f"{label}.__get__", member.__get__, (receiver,))
            yield Call(f"{label}.__set__", member.__set__, (receiver, parsed("True")))
            yield Call(f"{label}.__delete__", member.__delete__, (receiver,))
        elif inspect.isfunction(member):  # what Python does with another `self` is not at issue
            for call in _guessed_calls(f"{text}.{name}", member, receiver):
                yield replace(call, function=_bound(member, receiver), args=call.args[1:])
        elif callable(member):
            yield from _guessed_calls(label, member, receiver)


@functools.cache
def all_calls():
    calls = [call for op in OPS for call in _recorded_calls(op)]
    recorded = {call.name for call in calls}
    # These count several times, since each stands for a whole part of the bindings.
    calls += [parsed_call(text) for text in _lines(WRITTEN_OUT)] * 8
    for name, member in _module_members():
        guessed = list(_guessed_calls(name, member))
        calls += guessed if name not in recorded or len(guessed) > 1 else []
    for text in _lines(RECEIVERS):
        calls += [call for call in _receiver_calls(text) if call.name not in recorded]
    return calls
