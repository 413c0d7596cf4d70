"""Calls of the transforms that any library can make, and mistakes with the error that each gets."""


def namespace(lib):
    def pair(a, b):
        return {"product": a["u"][:, None] * b.sin(), "parts": (a["s"] * b.sum(), a["u"] ** 2)}

    def models(count):
        lib.manual_seed(0)
        nn = lib.nn
        return [nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)).eval() for _ in range(count)]

    def ensemble(count, x):
        members = models(count)
        state = lib.func.stack_module_state(members)
        return lib.vmap(lambda *own: lib.func.functional_call(members[0], own, x))(*state), state

    x = lib.tensor([0.5, -1.0, 2.0], dtype=lib.float64)
    leaf = x.clone().requires_grad_()
    a = {"s": x[0] + 1, "u": x[1:] * 2}
    sin, nn, functional = lib.sin, lib.nn, lib.autograd.functional
    gradcheck = lib.autograd.gradcheck
    return vars(lib.func) | locals()


CALLS = """
jvp(pair, (a, x), (a, x.cos()))
jvp(lambda y: (y.sin(), {'aux': y * 2}), (x,), (x,), has_aux=True)
jvp(lambda y: (x, y.argmax(), y.float()), (x.clone(),), (x,))
jvp(sin, (leaf,), (x,))
jvp(sin, (x,), (leaf,))
jvp(grad(lambda y: y.prod()), (x,), (leaf,))
jacfwd(pair, (1, 0))(a, x)
jacfwd(pair, 1)(a, leaf)
jacfwd(lambda y: (y.sin(), [y * 2]), has_aux=True)(x)
jacfwd(lambda y: (y.float(), x.cos(), y.argmax()))(x)
jacfwd(lambda y: lib.where(y > 0, y.sqrt(), 0.0))(x)
jacfwd(sin)(x[:0])
jacfwd(lambda y, z: y.sum() + z, (0, 1))(x[:0], x)
jacrev(pair, (1, 0))(a, x)
jacrev(pair, chunk_size=4)(a, x)
jacrev(pair, 1, chunk_size=1)(a, leaf)
jacrev(lambda y: (y.sin(), [y * 2]), has_aux=True)(x)
jacrev(lambda y: y.float())(x)
jacrev(sin)(x[:0])
hessian(pair, (0, 1))(a, x)
hessian(lambda y: y.prod())(leaf)
vjp(pair, a, x)[1](pair(a, x))
vmap(vjp(sin, x)[1])(lib.outer(x, x))
vmap(grad(lambda w, y: (w @ y).tanh()), (None, 0))(leaf, lib.outer(x, x))
vmap(hessian(lambda y: y.logsumexp(0)))(lib.outer(x, x))
linearize(pair, a, x)[0]
linearize(pair, a, x)[1](a, x.cos())
ensemble(4, lib.ones(5, 3))
functional.jacobian(lambda y, z: (y * z.sum(), z.exp()), (x, x[:2]), vectorize=True)
functional.jacobian(sin, leaf, create_graph=True, vectorize=True)
functional.jacobian(lambda y, z: (y * z[0], z), (x, x[:2]), False, False, True, 'forward-mode')
functional.hessian(lambda y, z: (y * z).prod(), (x, x[0]), vectorize=True)
functional.hessian(lambda y, z: (y * z).prod(), (x, x[0]), False, False, True, 'forward-mode')
functional.hessian(lambda y: y.prod()[None], x, False, False, True, 'forward-mode')
lib.autograd.grad(leaf.sin(), leaf, lib.outer(x, x), is_grads_batched=True)
""".strip().splitlines()

MISTAKES = [
    line.split(maxsplit=1)
    for line in """
RuntimeError    jvp(sin, [x], [x])
RuntimeError    jvp(sin, (x,), (x[:1],))
RuntimeError    jvp(sin, (x,), (x, x))
RuntimeError    jvp(sin, (1.0,), (1.0,))
RuntimeError    jvp(sin, (x,), (1.0,))
RuntimeError    jvp(lambda: x, (), ())
RuntimeError    jvp(lambda y: (), (x,), (x,))
RuntimeError    jvp(lambda y: 1.0, (x,), (x,))
RuntimeError    jvp(sin, (x,), (x,), has_aux=True)
RuntimeError    jvp(lambda y: x.cos(), (x,), (x,), strict=True)
ValueError      jvp(sin, (x.long(),), (x.long(),))
ValueError      jacfwd(sin)(x.long())
RuntimeError    jacfwd(sin, 1)(x)
RuntimeError    jacfwd(sin, randomness='any')(x)
RuntimeError    jacfwd(lambda y: y * lib.rand(3))(x)
RuntimeError    jacrev(sin)(x.long())
ValueError      jacrev(sin)(1.0)
ValueError      jacrev(sin, chunk_size=0)
RuntimeError    vjp(lambda y: (), x)
RuntimeError    linearize(sin, x)[1](x[:1])
RuntimeError    linearize(sin, x)[1](x.float())
RuntimeError    linearize(sin, x)[1](x, x)
RuntimeError    stack_module_state([])
RuntimeError    stack_module_state([nn.Linear(1, 1), nn.Linear(1, 1).eval()])
RuntimeError    stack_module_state([nn.Linear(1, 1), nn.ReLU()])
RuntimeError    stack_module_state([nn.Linear(1, 1), nn.Linear(1, 2)])
RuntimeError    stack_module_state([nn.Linear(1, 1), nn.Linear(1, 1).requires_grad_(False)])
KeyError        stack_module_state([nn.Linear(1, 1), nn.Linear(1, 1, bias=False)])
RuntimeError    functional.jacobian(sin, x, False, True, True, 'forward-mode')
AssertionError  gradcheck(sin, leaf, check_backward_ad=False)
AssertionError  gradcheck(sin, leaf, check_batched_forward_grad=True)
""".strip().splitlines()
]
