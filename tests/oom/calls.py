"""Scenarios for what has no record in tests/ops. Each is a call, with inputs from inputs.py."""

import copy
import ctypes
import functools
import inspect
import io
import linecache
import operator
import pickle
from operator import setitem

import numpy as np

import varlib
from varlib import Variable, distributions, nn, optim
from varlib.autograd import forward_ad, grad
from varlib.func import vmap
from varlib.nn import functional as F
from varlib.overrides import BaseTorchFunctionMode

from .inputs import INPUTS, Pair, Product, Subclass, halve
from .observation import describe, later_gradients
from .sweep import Scenario, expect

CONSTRUCTION = [
    lambda: Variable([[1.0, 2.0], [3.0, 4.0]], requires_grad=True),
    lambda: Variable(2, 0),
    lambda x: Variable(x, volatile=True),
    lambda x, result: Variable(x, result.grad_fn),
    lambda array: Subclass(array),
    lambda x: nn.Parameter(x),
    lambda x: x.as_subclass(Subclass),
    lambda result: (Variable(result), Subclass(result)),
    lambda array_like: (varlib.tensor([array_like] * 2), Variable(array_like)),
    lambda: varlib.tensor([[[[[1, 2.5]]]], [[[[True, 1 << 40]]]]]),
    lambda scalar, array: varlib.tensor([array[0], range(4), (np.float32(1), scalar, 3, 4)]),
    lambda array: varlib.tensor(array.T[::-1], dtype=varlib.float32),
    lambda: varlib.LongTensor([1, 2]),
    lambda: len(varlib._varext._cuda_kernel_sources()),
    lambda: (varlib.zeros(1, 2, 3), varlib.ones([1] * 6), varlib.full((2000,), 7.0)),
    lambda: (varlib.empty(2, 3, 4).shape, varlib.zeros(3, device="meta"), varlib.eye(3)),
    lambda: (varlib.arange(1, 5, 0.5), varlib.linspace(0, 1, 5), varlib.logspace(0, 1, 3)),
    lambda x: (varlib.zeros_like(x.T), x.new_full((2,), 3), x.new_tensor([1]), x.new(0)),
    lambda: (varlib.tril_indices(3, 3), varlib.broadcast_shapes((1, 300), (2, 1))),
    lambda vector: (varlib.meshgrid(vector, vector, indexing="ij"), varlib.atleast_3d(vector)),
    lambda x: varlib.zeros(2, 30, dtype=x.dtype, device=x.device, out=x),
    lambda: (varlib.Storage(100).clone(), varlib.Size([1000, 2]) + (3,), varlib.device("cpu:0")),  # noqa: RUF005
]


def _complex_loss(x):
    z = x * 1j + 0.5
    z.real[0] = z.imag[1]
    pairs = varlib.view_as_real(z.sgn() * z**1j) * 2
    varlib.view_as_complex(pairs).mul_(varlib.polar(x, z.angle()))
    return varlib.view_as_complex(pairs).sum(0).abs().sum()


COMPLEX = [
    lambda leaf: grad(_complex_loss(leaf), leaf),
    lambda x: grad(varlib.cholesky_solve(z := (x[:1, :1] * 1j).requires_grad_(), z).abs(), z),
    lambda x, y: varlib.func.jvp(_complex_loss, (x,), (y,)),
    lambda x: (x.cfloat().mH.tolist(), x.view(varlib.uint8), varlib.tensor([1j, x.cfloat()[0, 0]])),
    lambda: (varlib.full((2,), 1j), varlib.logspace(0, 1j, 3), complex(varlib.tensor(1j))),
]

HALVES = [
    lambda half: varlib.lu(half[:, :3]),
    lambda half: (half.max(0), half.unbind(), half[0] * 2, half.bfloat16().sum(), repr(half)),
    lambda half: _twice((F.layer_norm(half @ half.T, (3,)).exp().sum(), half)),
    lambda half: varlib.cumsum(half.detach(), 0, out=half.new_empty(0)),
    lambda half: pickle.loads(pickle.dumps(half.detach().bfloat16())),
]


def _within(context, function, *args):
    with context:
        return function(*args)


OVERRIDES = [
    lambda overrider: overrider.unbind(),
    lambda overrider, x: (overrider * x, 2 - overrider, overrider.T, overrider[0], overrider.shape),
    lambda overrider, x: (varlib.cat([x, overrider]), varlib.max(input=overrider, dim=0)),
    lambda overrider: (F.normalize(overrider), varlib.trapezoid(overrider), float(overrider[0, 0])),
    lambda overrider: grad(overrider.exp().sum(), overrider),
    lambda leaf: _within(BaseTorchFunctionMode(), lambda: (leaf + 1).sort(descending=True)),
    lambda x: _within(varlib.device("meta"), lambda: (varlib.ones(3), varlib.trapezoid(x))),
]

ATTRIBUTES = [
    lambda furnished, y: setattr(furnished, "data", y.view(1, 2, 2, 3, 1)),
    lambda stale, y: setattr(stale, "data", y),
    lambda furnished, y: setattr(furnished, "grad", y),
    lambda result: setattr(result, "backward_hooks", {1: halve}),
    lambda leaf: setattr(leaf, "label", 1),
    lambda furnished, array: furnished.__init__(array),
    lambda furnished, y: furnished.__init__(y, requires_grad=True),
    lambda x, state: x.__setstate__(state),
    lambda furnished: furnished.__getstate__(),
    lambda stale: (stale.grad_fn.next_functions, stale.grad_fn.metadata, stale.output_nr),
    lambda result: result.retain_grad(),
    lambda result: result.detach_(),
    lambda lagging: lagging[1].detach_(),
    lambda lagging, y: setattr(lagging[1], "data", y),
    lambda lagging, result: lagging[1].__init__(result),
    lambda many_dims: (many_dims.data, many_dims.mT, many_dims.shape, many_dims.stride()),
    lambda x, scalar: (x.tolist(), scalar.item(), float(scalar), f"{scalar:.1f}", x.nbytes),
    lambda leaf: (list(leaf), list(reversed(leaf)), 1.0 in leaf, leaf.type()),
    lambda stale: repr(stale),
    lambda x: (x.untyped_storage().clone(), varlib.memory.stats().keys(), x.const_data_ptr() > 0),
    lambda x: x.resize_(1, 2, 1, 2, 2),
    lambda x: x[1:].resize_(3, 2, 1, 2, 5) is None,  # whose new elements are unset
    lambda lazy: lazy[0].untyped_storage().resize_(1000),
]

OPERATORS = [
    lambda leaf, x: (leaf + x, 2 - leaf, leaf * True, leaf**3, -leaf, leaf @ x.T, leaf < 1),
    lambda x: (x * np.float32(2), x.sum(np.int64(0))),
    lambda many_dims: (many_dims * many_dims).sum((0, 3)),
    lambda leaf: varlib.cat([leaf] * 20).chunk(20),
    lambda leaf: varlib.einsum(",".join(["ij"] * 10), *[leaf] * 10),
    lambda leaf: leaf.as_strided((2, 2), (1, 1)),
    lambda result, leaf: operator.imul(result, leaf),
    lambda x, index: operator.iadd(x, index[:, None]),
    lambda x: x.copy_(x[:1]),
    lambda interleaved: interleaved.mul_(2),
    lambda x, lazy, large_lazy: varlib.aminmax(x, dim=0, out=(lazy[0][0], large_lazy[0][:4])),
    lambda x, vector, variances: F.batch_norm(x, vector, variances, training=True),
    lambda leaf, vector, variances: F.batch_norm(leaf + 1e12, vector, variances, training=True),
    lambda leaf: varlib.linalg.vector_norm(leaf * 1e200, 3),
    lambda leaf, vector, variances: F.batch_norm(
        leaf, vector, variances, vector + 1, training=True
    ),
]

INDEXING = [
    lambda leaf: (leaf[1], leaf[1, 2], leaf[None, ..., 1::2], leaf[True]),
    lambda leaf, index: (leaf[index], leaf[index, index], leaf[:, [0, 1]]),
    lambda leaf, mask: leaf[mask],
    lambda leaf: (leaf[np.array([0, 1], np.uint32)], leaf[np.int64(1)]),
    lambda x: setitem(x, (1, 2), 5),
    lambda x: setitem(x, 1, np.float64(2)),
    lambda lazy, vector: setitem(lazy[0], slice(1, None), vector),
    lambda lazy, index: setitem(lazy[0], index, 1.5),
    lambda lazy, mask: setitem(lazy[0], mask, 0),
    lambda x, leaf: setitem(x, 0, leaf[1]),
    lambda result, leaf, index: setitem(result, (index, index), leaf[0, :3]),
    lambda result, mask: setitem(result, mask, 2),
    lambda view, leaf: setitem(view[0], [0], leaf[0, :2]),
]

VIEWS_AND_COPIES = [
    lambda view: view[0].exp_(),
    lambda view, leaf: view[0].mul_(leaf[1:, :2]),
    lambda view: view[0].zero_(),
    lambda view: view[0].t_(),
    lambda stale: stale * 2,
    lambda left_behind: left_behind * 2,
    lambda stale: stale.sigmoid_(),
    lambda retaining: retaining.mul_(retaining),
    lambda many_dims: many_dims[0].sin_(),
    lambda x: x._lazy_clone(),
    lambda lazy: lazy[0].add_(1),
    lambda lazy: lazy[0].fill_(1),
    lambda lazy, y: lazy[0].copy_(y),
    lambda lazy: lazy[0].copy_(lazy[1].float().cpu()),
    lambda lazy: lazy[0].T.copy_(lazy[1].view(4, 3).cpu()),
    lambda lazy: lazy[0].data_ptr() > 0,
    lambda large_lazy: large_lazy[0].neg_(),
    lambda large_lazy: large_lazy[0].clone(),
    lambda borrowed: borrowed.mul_(2),
]

SAVING = [
    lambda family: pickle.dumps(family, 2) > b"",
    lambda family: pickle.loads(pickle.dumps(family, 5)),
    lambda large_lazy: len(pickle.dumps(large_lazy, 5, buffer_callback=[].append)),
    lambda pickled: pickle.loads(pickled),
    lambda old_pickled: pickle.loads(old_pickled),
    lambda out_of_band: pickle.loads(out_of_band[0], buffers=out_of_band[1]),
    lambda family: copy.deepcopy(family),
    lambda furnished: copy.copy(furnished),
    lambda leaf, x: varlib.save({"leaf": leaf, "rest": [x.T, x[0], 1]}, io.BytesIO()),
    lambda checkpoint: varlib.load(io.BytesIO(checkpoint)),
    lambda: pickle.loads(pickle.dumps([varlib.Generator(), varlib.Size([2]), varlib.float32])),
    lambda x: pickle.loads(pickle.dumps(x.view(-1)[1:].unfold(0, 4, 1))),
]

EXCHANGE = [
    lambda x, array: x + array,
    lambda leaf, array: (array * leaf, array < leaf, array.T @ leaf),
    lambda x: (np.exp(x), np.modf(x)),
    lambda array: (varlib.from_numpy(array[::-1]), varlib.from_numpy(array.astype(np.uint16))),
    lambda array: varlib.as_tensor(array, dtype=varlib.float32),
    lambda stand_in: (stand_in.numpy(), stand_in.clone(), np.from_dlpack(stand_in)),
    lambda lazy: lazy[0].numpy(),
    lambda lazy: memoryview(lazy[0]),
    lambda x: np.asarray(x.view(1, 3, 2, 2)),
    lambda x: np.from_dlpack(x),
    lambda x: x.__dlpack__(max_version=(1, 0), copy=True),
    lambda lazy: varlib.from_dlpack(varlib.to_dlpack(lazy[0])),
    lambda array: (varlib.from_numpy(array), varlib.from_dlpack(array), varlib.as_tensor(array)),
    lambda array: (varlib.asarray(array[::-1]), varlib.tensor(array.astype(">f8"))),
    lambda read_only: varlib.asarray(read_only).clone(),
]

SAMPLERS = [
    lambda x: (varlib.rand_like(x), varlib.randn_like(x), varlib.randint_like(x, 5)),
    lambda x: (varlib.randperm(9, device=x.device), varlib.normal(x, x), varlib.poisson(x)),
    lambda x: (varlib.bernoulli(x / 2), varlib.binomial(x.ceil(), x / 2)),
    lambda x: (varlib.multinomial(x, 2), varlib.multinomial(x, 9, replacement=True)),
    lambda lazy: lazy[0].uniform_(),
    lambda lazy, x: lazy[0].bernoulli_(x / 2),
    lambda view: view[0].normal_(),
    lambda result: result.exponential_(),
    lambda result: F.dropout(result, inplace=True),
    lambda leaf: F.dropout(leaf),
    lambda leaf, x: distributions.Normal(leaf, 2).log_prob(x),
    lambda leaf: distributions.Gamma(leaf, 1).rsample(),
    lambda leaf: distributions.Dirichlet(leaf).rsample(),
    lambda leaf: distributions.Categorical(leaf).entropy(),
    lambda: varlib.Generator().set_state(varlib.get_rng_state()),
]


def _twice(graph):
    loss, x = graph
    return grad(grad(loss, x, create_graph=True)[0].square().sum(), x, retain_graph=True)


def _thrice(loss, x):
    return _twice((grad(loss, x, create_graph=True)[0].exp().sum(), x))


def _partly_under_no_grad(x):
    with varlib.no_grad():
        y = (x * x).max(0).values
    return x * y


def _with_writes(x):
    out = varlib.zeros(4, 3, dtype=x.dtype, device=x.device).T
    out[1:] = x[:2].exp()
    out[0, 1] = 0
    joined = varlib.cat([out.mul_(x), x, x.detach(), x, x]).t_()
    return joined.sum(1) + x.T[:, 0]


def _dual_level(x, tangent):
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x[0].expand(3, 4), tangent.float())
        return tuple(forward_ad.unpack_dual(dual.cumprod(1)))


def _watched(x):
    with varlib.autograd.set_detect_anomaly(True):
        return grad(x.exp().sum(), x)


def _packing(function, *args):
    with varlib.autograd.graph.saved_tensors_hooks(Variable.clone, Variable.clone):
        return function(*args)


def _nested_modes(x):
    block = varlib.no_grad()
    with block, block, block, varlib.inference_mode():
        return x + 1


AUTOGRAD = [
    lambda leaf: leaf.register_hook(halve),
    lambda result: result.register_hook(halve),
    lambda result: result.grad_fn.register_prehook(lambda grads: (grads[0] * 2,)),
    lambda leaf: leaf.register_post_accumulate_grad_hook(print),
    lambda leaf, result: Product.apply(leaf, 2.0, result),
    lambda leaf: Pair.apply(leaf).second,
    lambda hooked_graph: _twice(hooked_graph),
    lambda gappy_graph: grad(*gappy_graph, retain_graph=True),
    lambda leaf: _thrice((leaf - leaf[0].detach()).norm(dim=1).square().sum(), leaf),
    lambda leaf: _twice((F.layer_norm(leaf, (4,)).exp().sum(), leaf)),
    lambda x, y: varlib.func.jvp(_partly_under_no_grad, (x,), (y,)),
    lambda x, y: varlib.func.jvp(_with_writes, (x,), (y,)),
    lambda x, y: varlib.func.jvp(varlib.func.grad(lambda x: x.exp().prod()), (x,), (y,)),
    lambda leaf, y: varlib.func.jvp(lambda x: Product.apply(x, 2.0, y), (leaf,), (y,)),
    lambda leaf, y: _dual_level(leaf, y),
    lambda packed_graph: _twice(packed_graph),
    lambda row_graph: _twice(row_graph),
    lambda row_graph: grad(*row_graph, retain_graph=True),
    lambda checkpointed_graph: grad(*checkpointed_graph, retain_graph=True),
    lambda deep_graph: grad(deep_graph[0], deep_graph[1][-1], retain_graph=True),
    lambda deep_graph: grad(deep_graph[1][:20], deep_graph[1][:21], materialize_grads=True),
    lambda leaf: grad(varlib.stack([leaf * i for i in range(34)]).sum(), leaf),
    lambda leaf: _watched(leaf),
    lambda leaf: _packing(Variable.exp, leaf),
    lambda leaf: _nested_modes(leaf),
    lambda vector: varlib.autograd.functional.hessian(lambda x: x.prod(), vector[:2]),
    lambda model, x: (model(x), list(model.parameters())),
    lambda x: nn.LSTM(4, 2).double().to(x.device)(x[:1]),
    lambda leaf: grad(nn.GRU(4, 2).double().to(leaf.device)(leaf[:2])[0].sum(), leaf),
    lambda leaf: F.scaled_dot_product_attention(leaf, leaf, leaf, is_causal=True),
    lambda index: F.one_hot(index),
]


def _into_own(x, w):
    """Promotes a storage that has contents, and then a lazy one."""
    out = varlib.ones_like(w)
    out[1] = x[0]
    return out * w._lazy_clone().add_(x) + w[(x[0] > 0).long()]


def _hooked(x, w):
    y = Product.apply(x, 2.0, w)[0]
    y.register_hook(varlib.ones_like)
    return y


VMAP = [
    lambda leaf: grad(vmap(_into_own, (0, None))(leaf, leaf[0] * 2).sum(), leaf),
    lambda leaf: grad(vmap(_hooked, (0, None))(leaf, leaf[0]).sum(), leaf),
    lambda x, y: vmap(lambda a: vmap(lambda b: a.outer(b).sum(0))(y))(x),
    lambda x: vmap(lambda a: vmap(lambda b: F.layer_norm(a * b, (4,)).norm())(x))(x),
    lambda x: vmap(lambda a, b: a.add_(b))(*x.clone().chunk(2, 1)),
    lambda x: vmap(varlib.func.grad(lambda row: row.cumsum(0).sin().sum()), chunk_size=2)(x),
    lambda x: vmap(lambda row: varlib.linalg.inv(row.view(2, 2) + 9 * row.new_ones(2).diag()))(x),
    lambda x: vmap(lambda row: varlib.rand_like(row).shape and row, randomness="different")(x),
    lambda vector: varlib.func.jacfwd(lambda x: x.exp()[1:].mul(x[0]))(vector),
]

LIBC = ctypes.CDLL(None)

# Each allocates something only once in a process.
FIRST_USE = [
    lambda leaf: (leaf * 1234.5).grad_fn,
    lambda x: x.untyped_storage(),
    lambda x: varlib.trapezoid(x),
    lambda: varlib.memory.PluggableAllocator(LIBC.malloc, LIBC.free),
    lambda x: x * np.int64(2),
    lambda x, array: (x + array, varlib.as_tensor(array), x.numpy()),
    lambda furnished: pickle.loads(pickle.dumps(furnished)),
    lambda x: varlib.linalg.eigh(x @ x.T),
    lambda: varlib.ones(300, 300).tril().T @ varlib.ones(300, 300).triu().T,
    lambda: varlib.ones(300, 300).tril().T @ varlib.ones(300),
    lambda: (varlib.ones(600, 600).tril().T + varlib.ones(600, 600)).sum(),
]


def scenario_of(call, device, **options):
    line = linecache.getline(call.__code__.co_filename, call.__code__.co_firstlineno)
    makers = [INPUTS[name] for name in inspect.signature(call).parameters]
    return Scenario(line.strip(), lambda: tuple(make(device) for make in makers), call, **options)


# What may stop partway, as docs/memory.md describes.


def _each_gradient_is_whole(inputs, before, after):
    """It is as it was or as a whole pass leaves it, and a new pass is right or is refused."""
    ((loss, variables, twin),) = inputs
    expect(describe(twin), before[0][2], "the twin of a lazy gradient")
    for i, x in enumerate(variables):
        if describe(x) != before[0][1][i]:
            expect(describe(x), after[0][1][i], f"Variable {i}")
    varlib.manual_seed(0)
    expected, again = later_gradients(INPUTS["training"](loss.device)[0]), later_gradients(loss)
    if "trying to backward through the graph" not in again:
        expect(again, expected, "a second pass")


def _only_versions_have_changed(inputs, before, _):
    """What had been loaded was overwritten again with the old values."""
    for name, member in describe(inputs[0]).items():
        expect(member | {"version": 0}, before[0][name] | {"version": 0}, name)


BACKWARD = [
    lambda training: training[0].backward(),
    lambda training: training[0].backward(create_graph=True),
    lambda training: training[0].backward(inputs=training[1][1:]),
]

OPTIMIZERS = {
    "SGD": functools.partial(optim.SGD, lr=0.1, momentum=0.5, dampening=0.5),
    "Adam": functools.partial(optim.Adam, amsgrad=True),
    "RMSprop": functools.partial(optim.RMSprop, momentum=0.5, centered=True),
    "Adagrad": optim.Adagrad,
    "ASGD": optim.ASGD,
}


def _optimizer(name, device, steps, count):
    """Over parameters that are plain, lazy and strided, and over `count` more."""
    lazy, twin = INPUTS["lazy"](device)
    others = [varlib.ones(1, device=device) for _ in range(count)]
    parameters = [INPUTS["x"](device), lazy, INPUTS["x"](device).T, *others]
    for parameter in parameters:
        parameter.requires_grad_().grad = varlib.ones_like(parameter)
    optimizer = OPTIMIZERS[name](parameters)
    for _ in range(steps):
        optimizer.step()
    return optimizer, twin, copy.deepcopy(list(optimizer.state.values()))


def optimizer_steps(device):
    for name, steps, count in [("SGD", 0, 15), *[(n, s, 0) for n in OPTIMIZERS for s in (0, 1)]]:
        prepare = functools.partial(_optimizer, name, device, steps, count)
        title = f"step {steps + 1} of {name} with {3 + count} parameters"
        yield Scenario(title, prepare, lambda optimizer, *_: optimizer.step())


def _quasi_newton(device, method):
    """The least is where both parameters are 1."""
    a, b = (varlib.full((2,), start, device=device, requires_grad=True) for start in (0.0, 3.0))
    optimizer = optim.LBFGS([a, b], max_iter=2, line_search_fn=method)

    def loss():
        optimizer.zero_grad()
        value = ((a - 1).square() + 2 * (b - 1).square()).sum()
        value.backward()
        return value

    return optimizer, loss


def _still_converges(inputs, *_):
    optimizer, loss = inputs
    losses = [optimizer.step(loss).item() for _ in range(5)]
    expect(losses[-1] < 1e-6, True, f"convergence, with losses {losses},")


def _recorded():
    """Of enough steps that the native tier's tables grow, with a guard and a kernel among them."""
    x = varlib.arange(12.0, dtype=varlib.float64).view(3, 4)
    recorder = varlib._varext._Recorder([x], ())
    with recorder:
        y = x
        for i in range(60):
            y = (y * x + i).relu().flip(1) / (2 + x[0])
        y = varlib.linalg.inv(x[:2, :2]) @ x[:2] + y.sort(0).values[1:].amax(0).floor()
    return recorder.finish([y]), x


def _replay_natively(recording, x):
    recording.go_native()
    return recording.replay([x])


def scenarios(device="cpu"):
    calls = CONSTRUCTION + COMPLEX + HALVES + OVERRIDES + ATTRIBUTES + OPERATORS + INDEXING
    calls += VIEWS_AND_COPIES + SAVING + SAMPLERS + AUTOGRAD + VMAP
    for call in calls + (EXCHANGE if device == "cpu" else []):
        yield scenario_of(call, device)
    for call in BACKWARD:
        yield scenario_of(call, device, check_partial=_each_gradient_is_whole)
    load = lambda model, weights: model.load_state_dict(weights)  # noqa: E731
    yield scenario_of(
        load, device, check_partial=_only_versions_have_changed, undoes_in_python=True
    )
    yield from optimizer_steps(device)
    for method in (None, "strong_wolfe") if device == "cpu" else ():
        prepare = functools.partial(_quasi_newton, device, method)
        yield Scenario(f"step of LBFGS with {method}", prepare, optim.LBFGS.step, _still_converges)
    if device == "cpu":
        yield Scenario("going native", _recorded, _replay_natively)


def first_uses():
    return [scenario_of(call, "cpu") for call in FIRST_USE]
