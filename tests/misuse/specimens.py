"""What the text of a call can name: odd objects, and steps that put a tensor in an odd state."""

import contextlib
import ctypes
import io  # noqa: F401
import itertools
import operator  # noqa: F401
import re
from math import inf, nan

import varlib
from varlib import Variable, _varext, nn

DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64")
DTYPES += ("float16", "complex64", "complex128")

_get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(
    ("PyType_GetSlot", ctypes.pythonapi)
)
_TP_CLEAR = 51


def cleared(x):
    """The object as the collector leaves it while it takes a cycle apart.

    A finalizer in the cycle can meet it in that state, but only by luck of the collector's order.
    """
    if clear := _get_slot(type(x), _TP_CLEAR):
        ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object)(clear)(x)
    return x


class ArrayLike:
    def __init__(self, value):
        self.value = value

    def __array__(self, dtype=None, copy=None):
        return self.value


def jvp_under_no_grad(function, x):
    return varlib.func.jvp(lambda x: varlib.no_grad()(function)(x + 1), (x,), (x,))


def mapped(function, *args, **options):
    return varlib.vmap(function, **options)(*args)


def escaped(x):
    """A batch that has outlived its call of vmap."""
    kept = []
    varlib.vmap(lambda sample: kept.append(sample) or sample)(x)
    return kept[0]


def blank(cls):
    return cls.__new__(cls)


# Steps. Each keeps the shape.


def as_complex(x):
    return x * (1 + 0.5j) if x.is_floating_point() else x


def as_half(x):
    return x.half() if x.is_floating_point() else x


def as_bfloat16(x):
    return x.bfloat16() if x.is_floating_point() else x


def _is_inexact(x):
    return x.is_floating_point() or x.is_complex()


def leaf(x):
    return x.requires_grad_() if _is_inexact(x) and not x.volatile else x


def result(x):
    return leaf(x).clone()


def view(x):
    return result(x)[...]


def stale_view(x):
    base = result(x)
    x = base[...]
    base.copy_(base.detach().clone())
    return x


def left_behind(x):
    """A stale view whose base has other data by now."""
    x = stale_view(x)
    x._base.data = x._base.new_ones(2)
    return x


def lagged_behind(x):
    """A base that one of its views has yet to catch up with."""
    view = stale_view(x)
    view._base.lagging_view = view
    return view._base


def stand_in(x):
    """Over a copy of an array that runs backwards."""
    return varlib.from_numpy(x.numpy(force=True).ravel()[::-1].copy()[::-1]).view(x.shape)


def with_grad(x):
    x.grad = varlib.ones_like(x)
    return leaf(x)


def cleared_graph(x):
    x = leaf(x).square() if _is_inexact(x) else x
    cleared(x.grad_fn or x)
    return x


def cleared_view(x):
    return cleared(view(x))


def volatile(x):
    return Variable(x, volatile=True)


def meta(x):
    return x.to("meta")


def expanded(x):
    return x.as_strided(x.shape, [0] * x.ndim)


def transposed(x):
    order = range(x.ndim - 1, -1, -1)
    return x.permute(*order).contiguous().permute(*order) if x.ndim else x


def shrunken(x):
    x.untyped_storage().resize_(x.untyped_storage().nbytes() // 2)
    return x


def shared(x):
    x.twin = x._lazy_clone()
    return x


def borrowed(x):
    array = x.numpy(force=True).copy()
    array.flags.writeable = False
    return varlib.from_numpy(array)


def subclassed(x):
    return x.as_subclass(Subclass)


def overriding(x):
    return x.as_subclass(Overrider)


def lying(x):
    return x.as_subclass(Liar)


def replaced(x):
    """A result whose node expects another shape."""
    y = varlib.ones(7, 1, 2, requires_grad=True) * 2
    y.data = x
    return y


def huge_values(x):
    return x.detach().fill_(1e30 if _is_inexact(x) else varlib.iinfo(x.dtype).max)


def lowest_values(x):
    return x.detach().fill_(-inf if _is_inexact(x) else varlib.iinfo(x.dtype).min)


def infinite(x):
    return x.detach().fill_(inf)


def undefined(x):
    return x.detach().fill_(nan)


def zero(x):
    return x.detach().zero_()


# Other objects.


class Subclass(Variable):
    pass


class Overrider(Variable):
    """Every public call with one of these passes through Python."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return super().__torch_function__(function, types, args, kwargs)


class Junk:
    """It answers every operator and method with more of itself."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self


class Liar(Variable):
    """Ops that are written in Python call its methods, and whatever computes gives them Junk."""


for _name, _member in vars(Variable).items():
    _is_operator = re.fullmatch("__r?(add|sub|mul|truediv|matmul|pow|neg|getitem|or|and)__", _name)
    if _is_operator or (isinstance(_member, _varext.OpMethod) and _name not in ("size", "stride")):
        setattr(Liar, _name, lambda *args, **kwargs: Junk())
    if _is_operator:
        setattr(Junk, _name, lambda *args: Junk())
Junk.__call__ = lambda self, *args, **kwargs: self
Junk.__iter__ = None


class Index:
    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value


class Refuser:
    """Has every method that a conversion might try, and raises in each."""

    def _refuse(self, *args):
        raise ZeroDivisionError

    __index__ = __float__ = __bool__ = __len__ = __iter__ = __getitem__ = __call__ = _refuse


class Endless:
    """A sequence of one item, over and over, whatever length it claims."""

    def __init__(self, length, item=1):
        self.length, self.item = length, item

    def __len__(self):
        return self.length

    def __getitem__(self, position):
        return self.item


def circular():
    items = []
    items.append(items)
    return items


def nested(item, depth, width=1):
    for _ in range(depth):
        item = [item] * width
    return item


def identity(x, *others):
    return x


def square(x):
    return (x * x).sum()


def ones(*shape):
    return varlib.ones(shape, dtype=varlib.float64)


class Product(varlib.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a * b, a

    @staticmethod
    def backward(ctx, grad, of_a):
        a, b = ctx.saved_tensors
        return grad * b + of_a, grad * a


class Scripted(varlib.autograd.Function):
    """Declares and returns whatever it is told to, in both directions."""

    @staticmethod
    def forward(ctx, x, outputs, saved, dirty, constant, grads):
        ctx.save_for_backward(*saved[:9])
        ctx.mark_dirty(*dirty[:9])
        ctx.mark_non_differentiable(*constant[:9])
        ctx.grads = grads
        return outputs

    @staticmethod
    def backward(ctx, *grads):
        _ = ctx.saved_tensors
        return ctx.grads


def node():
    return leaf(ones(3)).exp().grad_fn


def accumulator():
    return node().next_functions[0][0]


def context():
    return Product.apply(leaf(ones(3)), ones(3))[0].grad_fn


def spent(x):
    """A node that a backward pass has been through."""
    with contextlib.suppress(RuntimeError):
        Variable(ones(3), creator=x).sum().backward()
    return x


def abandoned_context():
    """One whose forward raised."""
    kept = []

    def forward(ctx, x):
        kept.append(ctx)
        raise ZeroDivisionError

    with contextlib.suppress(ZeroDivisionError):
        _varext._apply_function(Product._backward_cls, forward, None, (leaf(ones(3)),))
    return kept[0]


def network():
    return nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)).double()


def trained(optimizer, **options):
    optimizer = optimizer([with_grad(ones(3))], **options)
    optimizer.step(lambda: ones())
    return optimizer


recorders = []  # the latest


def end_recording():
    for recorder in recorders:
        recorder.__exit__()
        recorder.finish([])
    recorders.clear()


def recording_of(function, *inputs):
    """Or None, if it is refused."""
    recorders[:] = [_varext._Recorder(inputs, ())]
    with recorders[0] as recorder:
        results = function(*inputs)
    return recorder.finish(results)


def replayed(function, *inputs):
    recording = recording_of(function, *inputs)
    return recording and [recording.replay(inputs), recording.go_native(), recording.replay(inputs)]


def called_often(function, *args, **kwargs):
    function = varlib.compile(function)
    return [function(*args, **kwargs) for _ in range(4)][::-1]


def warmed(function, *args):
    function = varlib.compile(function)
    for _ in range(3):
        function(*args)
    return function


def mixture(x, y):
    return [(x * y).sin_() if y.sum() < 1e9 else y, x[1:], y.detach()]


def replayed_backward(*inputs):
    def step(x, y):
        (x * y).sum().backward()
        gradient, x.grad = x.grad, None
        return [gradient, y.data.mul_(2)]

    return replayed(step, *inputs)


def step_with(rule, group, state):
    """The optimizers' private step, with one state for every parameter."""
    rule([group], dict.fromkeys(itertools.islice(group["params"], 9), state))


def with_hooks(x, of_output, before, after):
    """A backward pass whose hooks return these."""
    y = x * x
    y.register_hook(lambda *grads: of_output)
    y.grad_fn.register_prehook(lambda *grads: before)
    y.grad_fn.register_hook(lambda *grads: after)
    return y


def unpacked_as(x, value):
    with varlib.autograd.graph.saved_tensors_hooks(identity, lambda packed: value):
        return x * x
