"""The inputs that a call in calls.py can ask for, by the names of its parameters."""

import collections
import copy
import io
import pickle

import numpy as np

import varlib
from varlib import nn


class Subclass(varlib.Variable):
    pass


class Overrider(varlib.Variable):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return super().__torch_function__(function, types, args, kwargs)


class Product(varlib.autograd.Function):
    """Two results, one of them saved, and an argument that is no Variable."""

    @staticmethod
    def forward(ctx, a, scale, b):
        product, order = a * b * scale, a.argsort()
        ctx.scale = scale
        ctx.save_for_backward(a, b, None, product)
        ctx.save_for_forward(a, b)
        ctx.mark_non_differentiable(order)
        return product, order

    @staticmethod
    def backward(ctx, grad, _):
        a, b, *_ = ctx.saved_tensors
        return grad * b * ctx.scale, None, grad * a * ctx.scale

    @staticmethod
    def jvp(ctx, of_a, _, of_b):
        a, b = ctx.saved_tensors
        return (of_a * b + a * of_b) * ctx.scale, None


class Pair(varlib.autograd.Function):
    Results = collections.namedtuple("Results", "first second")

    @staticmethod
    def forward(x):
        return Pair.Results(x + 1, x.T)

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, first, second):
        return first + second.T


def halve(grad):
    return grad / 2


def _matrix(device):
    return varlib.rand(3, 4, dtype=varlib.float64).add_(0.5).to(device)


def _leaf(device):
    return _matrix(device).requires_grad_()


def _furnished(device):
    x = _leaf(device)
    x.grad, x.labels = _matrix(device), ["weight"]
    x.register_hook(halve)
    return x


def _view_of_result(device):
    base = _leaf(device).exp().clone()
    return [base[1:, ::2], base]


def _stale_view(device):
    view, base = _view_of_result(device)
    base.mul_(3)
    return view


def _lagging_pair(device):
    view, base = _view_of_result(device)
    return [view, base.mul_(3)]


def _left_behind(device):
    """A view that can get its history only from its base's former self."""
    view, base = _lagging_pair(device)
    base.data = _matrix(device)
    return view


class Dropping(varlib.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, grad: None)


def _graph_with_absent_gradients(device):
    x = _leaf(device)
    middle = Product.apply(x.exp(), 2.0, x)[0]
    middle.register_hook(lambda grad: None)
    return (Dropping.apply(middle) + x).sum(), x


class ArrayLike:
    def __array__(self, dtype=None, copy=None):
        return np.arange(4, dtype=np.uint16)


def _lazy_pair(device, shape=(3, 4)):
    x = varlib.rand(shape, dtype=varlib.float64).to(device)
    return [x._lazy_clone(), x]


def _retaining(device):
    y = _leaf(device).exp() + 1
    y.retain_grad()
    return y


def _read_only(_):
    return np.frombuffer(np.arange(12.0).tobytes()).reshape(3, 4)


def _model(device):
    layers = nn.Linear(4, 3), nn.LayerNorm(3), nn.ReLU(), nn.Linear(3, 2)
    return nn.Sequential(*layers).double().to(device)


def _family(device):
    """Variables that alias each other, of several classes."""
    x = _furnished(device)
    plain = _matrix(device)
    return {"x": x, "alias": x.detach(), "row": plain[1], "own": plain.as_subclass(Subclass)}


def _checkpoint(device):
    stream = io.BytesIO()
    varlib.save({"x": _matrix(device), "rest": [1, _matrix(device).long().T]}, stream)
    return stream.getvalue()


def _out_of_band(device):
    buffers = []
    stream = pickle.dumps(varlib.rand(5000).to(device), 5, buffer_callback=buffers.append)
    return stream, [buffer.raw().tobytes() for buffer in buffers]


def _deep_graph(device):
    """More waiting nodes, dead ends and levels than the engine has room for on its stack."""
    leaves = [varlib.ones(1, device=device, requires_grad=True) for _ in range(70)]
    return sum(leaves[::-1]), leaves


def _hooked_graph(device):
    x = _furnished(device)
    middle = x.exp()
    middle.register_hook(halve)
    middle.grad_fn.register_prehook(lambda grads: (grads[0] * 3,))
    middle.grad_fn.register_hook(lambda inputs, _: (inputs[0] + 1,))
    return Product.apply(middle, 2.0, x)[0].sum(), x


def _packed_graph(device):
    x = _leaf(device)
    with varlib.autograd.graph.saved_tensors_hooks(lambda x: [x.clone()], lambda kept: kept[0]):
        return Product.apply(x.exp() * x, 2.0, x)[0].sum(), x


def _row_graph(device):
    """Its backward pass adds to and erases parts of gradients in place."""
    x = _leaf(device)
    out = varlib.zeros_like(x)
    for i in range(3):
        out[i] = x[i] * x[2 - i]
    return out.sum(), x


def _checkpointed_graph(device):
    x = _leaf(device)
    y = varlib.utils.checkpoint.checkpoint(lambda x: x.exp().sin(), x, use_reentrant=False)
    return y.sum(), x


def _training(device):
    """A loss, and leaves with no gradient, a gradient, a lazy one and a strided one."""
    leaves = [_leaf(device), _furnished(device), _leaf(device), _matrix(device).T.requires_grad_()]
    leaves[2].grad = (twin := _matrix(device))._lazy_clone()
    a, b, c, d = leaves
    middle = (a * b + c).tanh()
    middle.retain_grad()
    return (middle * d.T * a).sum(), [*leaves, middle], twin


INPUTS = {
    "x": _matrix,
    "y": _matrix,
    "leaf": _leaf,
    "overrider": lambda device: _leaf(device).as_subclass(Overrider),
    "half": lambda device: _matrix(device).half().requires_grad_(),
    "furnished": _furnished,
    "result": lambda device: _leaf(device).exp() + 1,
    "retaining": _retaining,
    "view": _view_of_result,
    "stale": _stale_view,
    "lagging": _lagging_pair,
    "left_behind": _left_behind,
    "lazy": _lazy_pair,
    "large_lazy": lambda device: _lazy_pair(device, (40_000,)),
    "many_dims": lambda device: _leaf(device).reshape(1, 3, 1, 2, 2, 1).clone(),
    "interleaved": lambda device: _matrix(device).as_strided((3, 2), (2, 3)),
    "scalar": lambda device: varlib.tensor(2.5, device=device),
    "vector": lambda device: _matrix(device)[0].clone(),
    "variances": lambda device: _matrix(device)[0]._lazy_clone(),
    "index": lambda device: varlib.tensor([2, 0, 2], device=device),
    "mask": lambda device: _matrix(device) > 1,
    "array": lambda _: np.arange(12.0).reshape(3, 4),
    "array_like": lambda _: ArrayLike(),
    "read_only": _read_only,
    "stand_in": lambda _: varlib.from_numpy(np.arange(12.0)[::-1]),
    "borrowed": lambda device: varlib.asarray(_read_only(device)),
    "state": lambda device: _furnished(device).__getstate__(),
    "model": _model,
    "weights": lambda device: copy.deepcopy(_model(device).state_dict()),
    "family": _family,
    "pickled": lambda device: pickle.dumps(_family(device), 5),
    "old_pickled": lambda device: pickle.dumps(_family(device), 2),
    "out_of_band": _out_of_band,
    "checkpoint": _checkpoint,
    "deep_graph": _deep_graph,
    "hooked_graph": _hooked_graph,
    "gappy_graph": _graph_with_absent_gradients,
    "packed_graph": _packed_graph,
    "row_graph": _row_graph,
    "checkpointed_graph": _checkpointed_graph,
    "training": _training,
}
