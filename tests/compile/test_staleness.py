"""Ways to go stale. Each is a program that defines f(x), and edits to make between calls."""

import contextlib
import io
import itertools
import sys
import textwrap
import warnings

import pytest

import varlib

from .scenarios import CALLS, assert_same, data, observe, plain

PRELUDE = """
import abc, collections, contextlib, copy, dataclasses, enum, functools, itertools, math, operator
import os, random, sys, threading, types, typing, warnings, weakref
import numpy as np
import varlib
from varlib import nn
class Box:
    def __init__(self, **items): vars(self).update(items)
box = Box(k=2.0, other=1)
seen = None
def tensor(*values): return varlib.tensor(values, dtype=varlib.float64)
"""

# These must replay, both before and after each edit. `seen` is observed too.
REPLAYED = {
    "global": ("k = 2\ndef f(x): return x * k", "k = 3", "k = 3.5", "k = True", "k = tensor(4)"),
    "sign of zero": ("k = 0.0\ndef f(x): return 1 / (x.abs() * k)", "k = -0.0"),
    "type of a number": ("k = 1\ndef f(x): return x.long() * k", "k = 1.0"),
    "builtin is shadowed": ("def f(x): return abs(x)", "abs = varlib.sin", "del abs"),
    "function is redefined": (
        "def g(x): return x + 1\ndef f(x): return g(x)",
        "def g(x): return -x",
    ),
    "code is swapped": (
        "def g(x): return x + 1\ndef f(x): return g(x)",
        "g.__code__ = (lambda x: -x).__code__",
    ),
    "default": ("def f(x, k=2): return x * k", "f.__defaults__ = (3,)"),
    "mutable default": ("def f(x, k=[2]): return x * k[0]", "f.__defaults__[0][0] = 3"),
    "keyword default": ("def f(x, *, k=2): return x * k", "f.__kwdefaults__['k'] = 3"),
    "function attribute": ("def f(x): return x * f.k\nf.k = 2", "f.k = 3"),
    "absent function attribute": ("def f(x): return x * getattr(f, 'k', 2)", "f.k = 3"),
    "function name": ("def f(x): return x * len(f.__name__)", "f.__name__ = 'longer'"),
    "cell": (
        """
        def make(k):
            def put(value): nonlocal k; k = value
            return (lambda x: x * k), put
        f, put = make(2)
        """,
        "put(3)",
        "put(tensor(1, 2, 3))",
    ),
    "two closures of one code": (
        "def make(k): return lambda x: x * k\na, b = make(2), make(3)\ndef f(x): return a(x) - b(x)",
        "b.__closure__[0].cell_contents = 5",
        "a, b = b, a",
    ),
    "nested function": ("k = 2\ndef f(x): return sum((lambda: x * k)() for _ in 'ab')", "k = 3"),
    "attribute": (
        "def f(x): return x * box.k",
        "box.k = 3",
        "vars(box)['k'] = 4",
        "box = Box(k=5)",
    ),
    "dict of an instance": ("def f(x): return x * box.k", "box.__dict__ = {'k': 3, 'other': 1}"),
    "class attribute": (
        "class A: k = 2\nclass B(A): pass\nb = B()\ndef f(x): return x * b.k",
        *(
            "A.k = 3",
            "B.k = 4",
            "b.k = 5",
            "del b.k",
            "del B.k",
            "A.k = tensor(6)",
            "A.k = tensor(7)",
        ),
    ),
    "class made by type": (
        "A = type('A', (abc.ABC,), {'k': 2, '__module__': 'abc'})\ndef f(x): return x * A.k",
        "A.k = 3",
    ),
    "class of an instance": (
        "class A: k = 2\nclass B: k = 3\na = A()\ndef f(x): return x * a.k",
        "a.__class__ = B",
    ),
    "bases": (
        "class A(Box): k = 2\nclass B(Box): k = 3\nclass C(A): pass\ndef f(x): return x * C.k",
        "C.__bases__ = (B,)",
    ),
    "metaclass": (
        "class M(type): k = 2\nclass A(metaclass=M): pass\ndef f(x): return x * A.k",
        "M.k = 3",
    ),
    "method": (
        "class A:\n def g(self, x): return x + 1\na = A()\ndef f(x): return a.g(x)",
        *("A.g = lambda self, x: -x", "a.g = varlib.cos"),
    ),
    "super": (
        """
        class A:
            def g(self, x): return x + 1
        class B(A):
            def g(self, x): return super().g(x) * 2
        f = B().g
        """,
        "A.g = lambda self, x: -x",
    ),
    "operator": (
        "class A(Box):\n def __call__(s, x): return x * s[0]\n def __getitem__(s, i): return s.k\nf = A(k=2)",
        *("f.k = 3", "A.__getitem__ = lambda s, i: 7"),
    ),
    "truth is defined": ("def f(x): return x if box else -x", "Box.__len__ = lambda self: 0"),
    "property": (
        "k = 1\nclass A(Box):\n @property\n def p(self): return self.k + k\na = A(k=2)\ndef f(x): return x * a.p",
        *("a.k = 3", "k = 4"),
    ),
    "property hides an attribute": ("def f(x): return x * box.k", "Box.k = property(lambda s: 9)"),
    "cached property": (
        "class A(Box):\n @functools.cached_property\n def p(self): return 2\na = A()\ndef f(x): return x * a.p",
        "a.p = 3",
    ),
    "static and class methods": (
        "k = 2\nclass A:\n j = 1\n @staticmethod\n def s(): return k\n @classmethod\n def c(cls): return cls.j\n"
        "def f(x): return x * A.s() + A.c()",
        *("k = 3", "A.j = 4"),
    ),
    "slots": (
        "class A: __slots__ = ('k', 'j')\na = A()\na.k = 2\ndef f(x): return x * a.k + getattr(a, 'j', 0)",
        *("a.k = 3", "a.j = 1", "del a.j"),
    ),
    "hasattr": (
        "def f(x): return x if hasattr(box, 'j') else -x",
        "box.j = 0",
        "del box.j",
        "Box.j = 0",
    ),
    "getattr": (
        "name = 'k'\ndef f(x): return x * getattr(box, name)",
        "box.k = 3",
        "name = 'other'",
    ),
    "computed name": ("def f(x): return x * getattr(box, 'oth' + 'ER'.lower())", "box.other = 3"),
    "getattr by another name": ("g = getattr\ndef f(x): return x * g(box, 'k')", "box.k = 3"),
    "vars": ("def f(x): return x * sum(vars(box).values())", "box.other = 3", "box.new = 4"),
    "__dict__": ("def f(x): return x * box.__dict__['k']", "box.k = 3"),
    "attrgetter": ("def f(x): return x * operator.attrgetter('k')(box)", "box.k = 3"),
    "format": ("def f(x): return x * float('{0.k}'.format(box))", "box.k = 3"),
    "match": (
        "def f(x):\n match box:\n  case Box(k=2.0): return x\n  case _: return -x",
        "box.k = 3",
    ),
    "__getattr__": (
        "class A(Box):\n def __getattr__(s, name): return s.items[name]\na = A(items={'k': 2})\ndef f(x): return x * a.k",
        *("a.items['k'] = 3", "a.k = 4"),
    ),
    "caught AttributeError": (
        "m = types.ModuleType('m')\ndef f(x):\n try: return x * m.k\n except AttributeError: return x",
        "m.k = 3",
    ),
    "module attribute": ("m = types.ModuleType('m')\nm.k = 2\ndef f(x): return x * m.k", "m.k = 3"),
    "module in a variable": (
        "m = types.ModuleType('m')\nm.k = 2\ndef g(n): return n.k\ndef f(x): return x * g(m)",
        "m.k = 3",
    ),
    "module by getattr": (
        "m = types.ModuleType('m')\nm.k, m._j, n = 2, 1, ['k', '_j']\n"
        "def f(x): return x * getattr(m, n[0]) + getattr(m, n[1])",
        *("m.k = 3", "m._j = 4"),
    ),
    "absent from a module by getattr": (
        "m, n = types.ModuleType('m'), 'k'\ndef f(x): return x * getattr(m, n, 1)",
        "m.k = 3",
    ),
    "module's __getattr__": (
        "m = types.ModuleType('m')\nm.__getattr__ = lambda name: box.k\ndef f(x): return x * m.j",
        *("box.k = 3", "m.j = 4"),
    ),
    "import": (
        "m = sys.modules['a_setting'] = types.ModuleType('a_setting')\nm.k = 2\n"
        "def f(x):\n from a_setting import k\n import a_setting as s\n return x * k + s.k",
        "m.k = 3",
    ),
    "op chosen by name": (
        "n = 'relu'\ndef f(x): return getattr(nn.functional, n)(x)",
        "n = 'gelu'",
    ),
    "environment": (
        "os.environ['A_SETTING'] = '2'\ndef f(x): return x * int(os.environ['A_SETTING'])",
        "os.environ['A_SETTING'] = '3'",
    ),
    "list": (
        "k = [1, 2]\ndef f(x): return x * k[-1] + len(k)",
        "k[1] = 3",
        "k.append(4)",
        "k.reverse()",
    ),
    "dict": (
        "k = {'a': 1, 'b': 2}\ndef f(x): return x * [*k.values()][0] + k.get('c', 0)",
        *("k['a'] = 3", "k['c'] = 4", "k['a'] = k.pop('a')"),
    ),
    "ordered dict": (
        "k = collections.OrderedDict(a=1, b=2)\ndef f(x): return x * next(iter(k.values()))",
        "k.move_to_end('a')",
    ),
    "default dict": (
        "k = collections.defaultdict(lambda: 2)\ndef f(x): return x * k.default_factory()",
        "k.default_factory = lambda: 3",
    ),
    "set": ("k = {1, 2}\ndef f(x): return x * sum(k)", "k.add(3)", "k.remove(1); k.add(5)"),
    "tuple of lists": ("k = ([2],)\ndef f(x): return x * k[0][0]", "k[0][0] = 3"),
    "named tuple": (
        "K = collections.namedtuple('K', 'a b')\nk = K(1, [2])\ndef f(x): return x * k.a + k.b[0]",
        *("k.b[0] = 3", "k = k._replace(a=4)"),
    ),
    "mapping proxy": (
        "d = {'k': 2}\nk = types.MappingProxyType(d)\ndef f(x): return x * k['k']",
        "d['k'] = 3",
    ),
    "namespace": (
        "k = types.SimpleNamespace(a=1)\ndef f(x): return x * (k == types.SimpleNamespace(a=1))",
        "k.a = 2",
    ),
    "dataclass": (
        "@dataclasses.dataclass(frozen=True)\nclass A: k: list\na = A([2])\ndef f(x): return x * A(a.k).k[0]",
        "a.k[0] = 3",
    ),
    "generic class": (
        "class A(Box, typing.Generic[typing.TypeVar('T')]): pass\na = A(k=2, b=None)\ndef f(x): a.b = A(k=x); return x * a.k",
        "a.k = 3",
    ),
    "enum": (
        "E = enum.Enum('E', 'A B')\nk, table = E.A, {E.A: 5, E.B: 7}\ndef f(x): return x * k.value + table[k]",
        "k = E.B",
    ),
    "partial": ("f = functools.partial(lambda x, k: x * k, k=2)", "f.keywords['k'] = 3"),
    "bound builtin": ("d = {'k': 2}\nget = d.get\ndef f(x): return x * get('k')", "d['k'] = 3"),
    "weak reference": ("r = weakref.ref(box)\ndef f(x): return x * r().k", "box.k = 3"),
    "slice and range": (
        "s, r = slice(1), range(2)\ndef f(x): return x[s] * sum(r)",
        *("s = slice(2)", "r = range(3)"),
    ),
    "objects become one": (
        "a, b = [1], [1]\ndef f(x): return x if a is b else -x",
        *("b = a", "b = [1]"),
    ),
    "tensors become one": (
        "a, b = tensor(1), tensor(1)\ndef f(x): return x if a is b else -x",
        *("b = a", "b = a.view(1)"),
    ),
    "tensor as a key": (
        "a, b = tensor(1), tensor(1)\nd = {a: 2, b: 3}\ndef f(x): return x * d[a]",
        "a, b = b, a",
    ),
    "attribute of a tensor": (
        "a = tensor(1)\ndef f(x): return x * getattr(a, 'k', 2)",
        *("a.k = 3", "a.k = 4", "a = tensor(1)"),
    ),
    "class of a tensor": (
        "a = tensor(1)\ndef f(x): return x * isinstance(a, nn.Parameter)",
        "a = nn.Parameter(a, False)",
    ),
    "context manager": (
        "@contextlib.contextmanager\ndef scale(): yield box.k\ndef f(x):\n with scale() as k: return x * k",
        "box.k = 3",
    ),
    "decorator of a mode": ("@varlib.no_grad()\ndef f(x): return x * box.k", "box.k = 3"),
    "line that did not run": (
        "loud = False\ndef f(x):\n if loud:\n  print(random.random())\n return x * box.k",
        "box.k = 3",
    ),
    "math and NumPy's scalars": (
        "k = np.float64(2)\ndef f(x): return x.sum() * math.sqrt(k) * np.log(2 * np.pi * k) / np.prod(x.shape)",
        "k = np.float64(3)",
    ),
    "small array": (
        "k = np.ones(3)\ndef f(x): return x * k[1] * k.sum()",
        *("k[1] = 3", "k = np.arange(4)", "k = k.view(np.float64)"),
    ),
    "default dtype": (
        "def f(x): return varlib.ones(1)",
        *("varlib.set_default_dtype(varlib.float64)", "varlib.set_default_dtype(varlib.float32)"),
    ),
    "generator": (
        "g = varlib.Generator().manual_seed(1)\ndef f(x): return varlib.rand(2, generator=g)",
        *("g.manual_seed(2)", "g = varlib.Generator().manual_seed(3)"),
    ),
    "layer": (
        "f = nn.Sequential(nn.Linear(3, 3), nn.LeakyReLU()).double()",
        *("f[1].negative_slope = 0.5", "f[0].bias = None", "f.append(nn.Tanh())"),
        *("f[0].weight = nn.Parameter(f[0].weight * 2)", "f[2].forward = varlib.cos"),
    ),
    "hook of a module": (
        "f = nn.Sequential(nn.Tanh())",
        "h = f[0].register_forward_hook(lambda m, a, y: y * box.k)",
        "box.k = 3",
        "f[0].register_forward_hook(lambda m, a, y: y + 1, prepend=True)",
        "h.remove()",
    ),
    "parameters": (
        "m = nn.ParameterList([tensor(1)])\ndef f(x): return x * sum(m.parameters()) + m[-1]",
        *("m.append(tensor(2))", "m[0] = tensor(3)"),
    ),
    "recurrent layer": (
        "m = nn.GRU(1, 2).double()\n@varlib.no_grad()\ndef f(x): return m(x[:, None])[0]",
        "m.weight_ih_l0 = nn.Parameter(m.weight_ih_l0 * 2)",
    ),
    "functional call": (
        "m = nn.Linear(3, 1).double()\nw = {'bias': tensor(1)}\n"
        "def f(x): return varlib.func.functional_call(m, w, x)",
        *("w['bias'] = tensor(2)", "m.weight = nn.Parameter(m.weight * 2)"),
    ),
    "transform": (
        "def f(x): return varlib.func.grad(lambda p: (p['x'] ** box.k).sum())({'x': x.abs()})",
        "box.k = 3",
    ),
    "custom function": (
        """
        class F(varlib.autograd.Function):
            @staticmethod
            def forward(ctx, x): ctx.save_for_backward(x); return x.sin()
            @staticmethod
            def backward(ctx, grad): return grad * ctx.saved_tensors[0] * box.k
        def f(x): return varlib.autograd.grad(F.apply(x := x.detach().requires_grad_()).sum(), x)
        """,
        "box.k = 3",
    ),
    "distribution": (
        "d = varlib.distributions.Normal(tensor(0), tensor(1))\ndef f(x): return d.log_prob(x), d.sample()",
        *("d.loc = tensor(2)", "d.scale.mul_(2)", "d._validate_args = False"),
    ),
    "rule for a divergence": (
        """
        D = varlib.distributions
        class A(D.Normal): pass
        def f(x): return D.kl_divergence(A(x, 1.0), D.Normal(-x, 2.0))
        """,
        "D.register_kl(A, D.Normal)(lambda p, q: p.loc)",
    ),
    "options of an optimizer": (
        """
        seen = w = tensor(1, 2, 3).requires_grad_()
        o = varlib.optim.SGD([w], lr=0.1, momentum=0.5)
        def f(x): o.zero_grad(); (w * x).sum().backward(); o.step()
        """,
        *("o.param_groups[0]['lr'] = 0.2", "o.param_groups[0]['momentum'] = 0.9"),
        "o.param_groups[0] = {**o.param_groups[0], 'lr': 0.3}",
        *("o.load_state_dict(o.state_dict()); o.param_groups[0]['lr'] = 1", "o.state.clear()"),
        "o = varlib.optim.SGD([w], lr=0.01, momentum=0.5)",
        "o.register_step_post_hook(lambda *_: w.detach().mul_(0.5))",
    ),
    **{
        f"rate is read as {rate}": (
            "w = tensor(1, 2, 3).requires_grad_()\no = varlib.optim.SGD([w], lr=0.1)\n"
            "group, groups = o.param_groups[0], o.param_groups\n"
            f"def f(x): (w * x).sum().backward(); o.step(); return x * {rate}['lr']",
            "group['lr'] = 0.2",
        )
        for rate in (
            *("o.param_groups[0]", "group", "groups[0]", "getattr(o, 'param_groups')[0]"),
            "vars(o)['param' + '_GROUPS'.lower()][0]",
        )
    },
    "stored attribute": (
        "box.h = tensor(0)\ndef f(x): box.h = box.h * 0.5 + x; return box.h",
        *("seen = box.h; box.h = tensor(1, 2, 3)", "seen = box.h; box = Box(h=seen * 2)"),
    ),
    "stored global": (
        "seen = tensor(0)\ndef f(x): global seen; seen = seen + x",
        "seen = seen * 2",
    ),
    "stored argument": ("def f(x): global seen; old, seen = seen, x; return old", "seen = None"),
    "stored cell": (
        """
        def make(h):
            def put(x): nonlocal h; h = h + x
            return put, lambda: h
        put, get = make(tensor(0))
        def f(x): put(x); return get()
        """,
        "get = make(tensor(1, 1, 1))[1]",
    ),
    "stored items": (
        "seen = [tensor(0), {'a': tensor(1)}]\ndef f(x): seen[0], seen[1]['a'] = seen[1]['a'], seen[0] + x",
        "seen = copy.deepcopy(seen)",
    ),
    "stored slot and pair": (
        "class A: __slots__ = 's'\na = A()\na.s = None\n"
        "def f(x): h, c = a.s or (x, x); a.s = h + c, h * x; return a.s",
        "a.s = None",
    ),
    "stored buffer": (
        """
        class A(nn.Module):
            def forward(self, x): self.h = self.h + x; return self.h * 2
        f = A()
        f.register_buffer('h', tensor(0, 0, 0))
        """,
        *("seen = f.state_dict()", "seen = f.state_dict(), f.h is f._buffers['h']"),
    ),
    "list is replaced by its like": (
        "box.items = []\ndef f(x): old, box.items = box.items, []; return old is box.items",
        *("seen = box.items", "seen = seen is box.items"),
    ),
}

# These may run eagerly.
OTHERS = {
    "print": ("def f(x): print(1); return x",),
    "print by map": ("def f(x): list(map(print, 'a')); return x",),
    "print by partial": ("p = functools.partial(print, 1)\ndef f(x): p(); return x",),
    "write": ("def f(x): sys.stdout.write('a'); return x",),
    "print from now on": (
        "loud = False\ndef f(x):\n if loud:\n  print(1)\n return x",
        "loud = True",
    ),
    "print on one side": ("def f(x):\n if x.sum() > 1:\n  print(1)\n return x",),
    "warning": ("def f(x): warnings.warn('a'); return x",),
    "warning from C": ("def f(x): return nn.functional.mse_loss(x, x[:, None])",),
    "append": ("seen = []\ndef f(x): seen.append(1); return x",),
    "append and trim": ("seen = [0, 0]\ndef f(x): seen.append(x); del seen[0]; return x",),
    "deque": ("k = collections.deque([0], 1)\ndef f(x): k.append(k[0] + 1); return x * k[0]",),
    "counter": ("k = 0\ndef f(x): global k; k += 1; return x * (k // 8)",),
    "counter in a class": ("Box.n = 0\ndef f(x): Box.n += 1; return x * (Box.n // 8)",),
    "counter on a function": ("def f(x): f.n += 1; return x * (f.n // 8)\nf.n = 0",),
    "counter on a tensor": ("a = tensor(1)\na.n = 0\ndef f(x): a.n += 1; return x * (a.n // 8)",),
    "counter in an array": ("k = np.zeros(1)\ndef f(x): k[0] += 1; return x * (k[0] // 8)",),
    "counter by setattr": (
        "n = 'k'\ndef f(x): setattr(box, n, vars(box)[n] + 1); return x * box.k",
    ),
    "toggle": ("def f(x): box.other = -box.other; return x * box.other",),
    "flag is set again": ("def f(x): global seen; seen = 1; return x", "seen = 0"),
    "attribute is deleted": (
        "def f(x): vars(box).pop('j', 0); return hasattr(box, 'j')",
        "box.j = 1",
    ),
    "old list is edited and replaced": (
        "box.items = []\ndef f(x): box.items.append(1); box.items = []; return x",
        "seen = box.items",
    ),
    "iterator": ("k = iter([1] * 8 + [2] * 99)\ndef f(x): return x * next(k)",),
    "count": ("k = itertools.count()\ndef f(x): return x * (next(k) // 8)",),
    "generator": ("k = (i // 8 for i in range(99))\ndef f(x):\n for i in k: return x * i",),
    "random": ("random.seed(0)\ndef f(x): return x * random.random()",),
    "random in Python": ("r = random.Random(0)\ndef f(x): return x * r.uniform(0, 1)",),
    "NumPy's random": ("np.random.seed(0)\ndef f(x): return x * np.random.rand()",),
    "NumPy's generator": ("r = np.random.default_rng(0)\ndef f(x): return x * r.normal()",),
    "seeding": ("def f(x): varlib.manual_seed(1); return varlib.rand(2)",),
    "seeding a generator": (
        "g = varlib.Generator()\ndef f(x): g.manual_seed(1); return varlib.rand(2, generator=g)",
    ),
    "new generator": ("def f(x): return varlib.rand(2, generator=varlib.Generator())",),
    "state of the stream": (
        "def f(x): return varlib.get_rng_state().sum(), varlib.rand(700).sum()",
    ),
    "thread-local": ("k = threading.local()\nk.a = 2\ndef f(x): return x * k.a", "k.a = 3"),
    "context variable": (
        "import contextvars\nk = contextvars.ContextVar('k', default=2)\ndef f(x): return x * k.get()",
        "k.set(3)",
    ),
    "cache": (
        "g = functools.cache(lambda: box.k)\ndef f(x): return x * g()",
        "box.k = 3; g.cache_clear()",
    ),
    "bytearray": ("k = bytearray(1)\ndef f(x): return x * k[0]", "k[0] = 3"),
    "large array": ("k = np.ones(9999)\ndef f(x): return x * k[-1]", "k[-1] = 3"),
    "strided array": ("k = np.ones(6)[::2]\ndef f(x): return x * k[-1]", "k[-1] = 3"),
    "array of objects": ("k = np.array([box])\ndef f(x): return x * k[0].k", "box.k = 3"),
    "copied array": ("k = np.ones(3)\ndef f(x): return x * varlib.tensor(k)", "k[1] = 3"),
    "shared array": (
        "k = np.ones(3)\ndef f(x): global seen; seen = varlib.from_numpy(k); return x * seen",
        *("k[1] = 3", "seen[0] = 5; seen = k.copy()"),
    ),
    "array is written through a tensor": (
        "k = np.ones(1)\na, b = varlib.from_numpy(k), tensor(1)\ndef f(x): a.copy_(b); return x * k[0]",
        "b += 1",
    ),
    "numpy()": ("def f(x): return float(x.numpy().sum())",),
    "NumPy on a tensor": (
        "def f(x): return float(np.asarray(x)[0]), float(np.sum(np.sin(x).tolist()))",
    ),
    "text of a tensor": ("def f(x): return str(x), f'{x[0]:.3f}'",),
    "globals()": ("k = 2\ndef f(x): return x * globals()['k']", "k = 3"),
    "globals of a function": ("k = 2\ndef f(x): return x * f.__globals__['k']", "k = 3"),
    "globals by getattr": (
        "k, n = 2, '__globals__'\ndef f(x): return x * getattr(f, n)['k']",
        "k = 3",
    ),
    "eval": ("k = 2\ndef f(x): return x * eval('k')", "k = 3"),
    "id": ("a = []\ntable = {id(a): 2}\ndef f(x): return x * table.get(id(a), 3)", "b, a = a, []"),
    "id by map": (
        "a = []\ntable = {id(a)}\ndef f(x): return x * len(table & set(map(id, [a])))",
        "b, a = a, []",
    ),
    "subclasses": ("def f(x): return x * len(Box.__subclasses__())", "class A(Box): pass"),
    "name of a class": ("def f(x): return x * len(type(box).__name__)", "Box.__name__ = 'Longer'"),
    "virtual subclass": (
        "class A(abc.ABC): pass\ndef f(x): return x * isinstance(box, A)",
        "A.register(Box)",
    ),
    "copy": (
        "def f(x): return x * copy.copy(box).k + copy.deepcopy(box).other",
        "box.k = 3",
        "box.other = 4",
    ),
    "version": ("a = tensor(1)\ndef f(x): return x * a._version", "a += 1"),
    "offset": ("b = tensor(1, 2)\na = b[:1]\ndef f(x): return x * a.storage_offset()", "a = b[1:]"),
    "finalizer": ("class A:\n def __del__(self): print(1)\ndef f(x): A(); return x",),
    "hook of a tensor": (
        "seen = w = tensor(1).requires_grad_()\ndef f(x): (w * x).sum().backward(); return w.grad * 1",
        "w.register_hook(lambda grad: grad * box.k)",
        "box.k = 3",
    ),
    "hook is registered": (
        "w = tensor(1).requires_grad_()\ndef f(x): w.register_hook(lambda grad: grad * 2); return x",
        "seen = varlib.autograd.grad(w.sum(), w)",
    ),
    "scheduler": (
        """
        seen = w = tensor(1, 2, 3).requires_grad_()
        o = varlib.optim.SGD([w], lr=0.1)
        s = varlib.optim.lr_scheduler.StepLR(o, 7)
        def f(x): (w * x).sum().backward(); o.step(); s.step()
        """,
    ),
    "setting": (
        "def f(x): varlib.set_default_dtype(varlib.float32); return varlib.ones(1)",
        "varlib.set_default_dtype(varlib.float64)",
        "seen = varlib.ones(1)",
    ),
    "closure is returned": ("def f(x): box.g = lambda: x; return x", "seen = box.g()"),
    "another thread": (
        "def f(x): (t := threading.Thread(target=print)).start(); t.join(); return x",
    ),
}


def check(program, edits, must_replay, calls):
    def scenario(jit):
        names = {"__name__": "program"}
        exec(PRELUDE + textwrap.dedent(program), names)
        f, seeds = jit(names["f"]), itertools.count()
        for edit in ("", *edits):
            exec(edit, names)
            before = varlib.compiler.explain(f).replayed if jit is compile else None
            for _ in range(calls):
                printed, caught = (
                    io.StringIO(),
                    warnings.catch_warnings(record=True, action="always"),
                )
                with contextlib.redirect_stdout(printed), caught as warned:
                    result = f(data(next(seeds), 3))
                yield plain(result), plain(names["seen"]), printed.getvalue(), len(warned)
            if must_replay and jit is compile:
                assert varlib.compiler.explain(f).replayed > before, varlib.compiler.explain(f)

    def compile(function):
        return varlib.compile(function, fullgraph=must_replay)

    assert_same(observe(scenario, compile), observe(scenario, lambda function: function))


@pytest.fixture(autouse=True)
def _restore(monkeypatch):
    monkeypatch.setenv("A_SETTING", "")
    monkeypatch.setitem(sys.modules, "a_setting", None)
    yield
    varlib.set_default_dtype(varlib.float32)


@pytest.mark.parametrize("name", REPLAYED)
def test_replays_follow_each_edit(name):
    program, *edits = REPLAYED[name]
    check(program, edits, True, CALLS)


@pytest.mark.parametrize("name", OTHERS)
def test_effects_and_hidden_state_are_as_in_eager(name):
    program, *edits = OTHERS[name]
    check(program, edits, False, 12)
