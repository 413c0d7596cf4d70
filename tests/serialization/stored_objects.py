"""Pickles of everything public, each with what it did in the varlib that wrote it.

A pickle names classes and functions by their modules, and holds their attributes, so moving or
renaming any of those breaks the files that users have. Running this file adds today's streams to
the stored ones where they differ. It never changes one that is there.
"""

import functools
import gzip
import importlib
import operator
import pickle
from pathlib import Path

from distributions import cases as distribution_cases
from nn import layer_cases
from optim import cases as optim_cases

import varlib
from varlib import nn
from varlib.distributions import Transform, constraints
from varlib.optim import lr_scheduler
from varlib.utils import data

STORE = Path(__file__).parents[1] / "data" / "v1_objects.pickle.gz"

PUBLIC_MODULES = (
    "varlib varlib.autograd varlib.autograd.functional varlib.autograd.graph varlib.cuda "
    "varlib.distributions varlib.func varlib.linalg varlib.memory varlib.nn varlib.nn.functional "
    "varlib.nn.init varlib.nn.utils varlib.optim varlib.optim.lr_scheduler varlib.serialization "
    "varlib.special varlib.testing varlib.utils.checkpoint varlib.utils.data varlib.fft "
    "varlib.nn.utils.parametrize varlib.nn.utils.rnn varlib.optim.swa_utils varlib.signal.windows"
)


def numbers(value):
    """The numbers in nested Variables, as one list."""
    if isinstance(value, tuple | list):
        return [number for part in value for number in numbers(part)]
    return value.flatten().tolist() if isinstance(value, varlib.Variable) else [value]


def public_names():
    for path in PUBLIC_MODULES.split():
        module = importlib.import_module(path)
        for name in getattr(module, "__all__", dir(module)):
            value = getattr(module, name)
            is_ours = str(getattr(value, "__module__", "")).startswith("varlib")
            is_named = callable(value) and not isinstance(value, Transform)  # pickled by value
            if name[0] != "_" and is_named and is_ours:
                yield f"{path}:{name}", (value, path, name)


def is_the_same_name(value, path, name):
    """autograd.Variable was once the type itself, and that is what its first stream holds."""
    if (path, name) == ("varlib.autograd", "Variable") and value is varlib.Variable:
        return True
    return value is getattr(importlib.import_module(path), name)


def layers():
    for expression in layer_cases.CASES:
        arguments, keywords, _ = layer_cases.arguments(varlib, expression)
        yield expression, (layer_cases.build(varlib, expression), arguments, keywords)


def call_layer(layer, arguments, keywords):
    outputs = layer_cases.flattened(layer(*arguments, **keywords))
    if (total := sum(y.sum() for y in outputs)).requires_grad:
        total.backward()
    gradients = [parameter.grad for parameter in layer.parameters()]
    return [*numbers([outputs, gradients]), *layer.state_dict(), bool(repr(layer))]


def containers():
    def weight():
        return nn.Parameter(varlib.tensor([1.5]))

    holder = nn.Module()
    holder.kept = nn.Buffer(varlib.ones(1))
    holder.register_buffer("not_kept", varlib.ones(1), persistent=False)
    holder.weight = weight()
    for module in (
        holder,
        nn.ModuleList([holder, nn.ReLU()]),
        nn.ModuleDict({"a": holder}),
        nn.ParameterList([weight(), weight()]),
        nn.ParameterDict({"a": weight()}),
    ):
        yield type(module).__name__, (module,)


def members(module):
    module.added = nn.Parameter(varlib.zeros(1))
    return [*module.state_dict(), *numbers([*module.parameters(), *module.buffers()])]


def optimizers():
    for name, options in [*optim_cases.FULLEST, ("LBFGS", {"max_iter": 2})]:
        x = varlib.tensor([0.3, -0.5], dtype=varlib.float64, requires_grad=True)
        optimizer = getattr(varlib.optim, name)([x], **options)
        descend(optimizer, x)
        yield name, (optimizer, x)


def descend(optimizer, x):
    def closure():
        optimizer.zero_grad()
        (loss := (x - 1).cosh().sum()).backward()
        return loss

    optimizer.step(closure)
    optimizer.step(closure)
    return x.tolist()


def schedulers():
    picklable = {
        "lambda": lambda s, o: s.LambdaLR(o, functools.partial(operator.pow, 0.9)),
        "multiplicative": lambda s, o: s.MultiplicativeLR(o, functools.partial(operator.pow, 0.9)),
        "plateau": lambda s, o: s.ReduceLROnPlateau(o, patience=1),
    }
    for name, make in (optim_cases.SCHEDULES | picklable).items():
        scheduler = make(lr_scheduler, optim_cases.two_groups(varlib))
        follow(scheduler)
        yield name, (scheduler,)


def follow(scheduler):
    rates = []
    for _ in range(6):
        scheduler.optimizer.step()
        scheduler.step(*[1.0][: isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)])
        rates += scheduler.get_last_lr()
    return rates


def distributions():
    for position, case in enumerate(distribution_cases.CASES):
        made = case.build(varlib, {k: x.detach() for k, x in case.leaves(varlib).items()})
        yield f"{case}-{position}", (made, made.sample())


def density(distribution, value):
    shapes = distribution.batch_shape, distribution.event_shape, distribution.sample((2,)).shape
    return numbers([distribution.log_prob(value), shapes, distribution.support.check(value)])


def ranges():
    made = {
        "greater_than_eq": constraints.greater_than_eq(1),
        "half_open_interval": constraints.half_open_interval(0, 1),
        "integer_interval": constraints.integer_interval(0, 1),
        "less_than": constraints.less_than(1),
    }
    for name, value in (vars(constraints) | made).items():
        if isinstance(value, constraints.Constraint) and not constraints.is_dependent(value):
            yield name, (value, varlib.tensor([[1.0, 0.0], [0.5, -1.0]]))


def loaders():
    rows, generator = data.TensorDataset(varlib.arange(6.0)), varlib.Generator().manual_seed(3)
    for name, value in {
        "in order": data.DataLoader(data.ConcatDataset([rows, data.Subset(rows, [4, 1])]), 3),
        "shuffled": data.DataLoader(rows, 2, shuffle=True, generator=generator),
        "subset": data.SubsetRandomSampler([5, 3, 1], generator),
        "weighted": data.WeightedRandomSampler([0.1, 0.5, 0.4], 5, generator=generator),
    }.items():
        yield name, (value,)


def small_values():
    for expression in (
        "Size([2, 3])", "device('cpu')", "device('cuda:1')", "device('meta')", "bool", "uint8",
        "int8", "int16", "int32", "int64", "float32", "float64", "strided", "contiguous_format",
        "preserve_format", "finfo(float32)", "iinfo(int8)", "tensor([[1, 5]]).max(1)",
        "tensor([3, 1]).sort()", "nn.Parameter(ones(1))", "nn.Buffer(ones(1))", "Tensor.add",
        "Tensor.nanmean", "float16", "bfloat16", "complex64", "complex128", "tensor([1.5]).half()",
        "tensor([1.5]).bfloat16()", "tensor([1.5 - 2j])",
    ):  # fmt: skip
        yield expression, (eval(expression, {}, vars(varlib)), expression)


def is_the_same_value(value, expression):
    fresh = eval(expression, {}, vars(varlib))
    return (type(value), repr(value)) == (type(fresh), repr(fresh))


def storages():
    x = varlib.tensor([1, 2, 3], dtype=varlib.uint8)
    yield "Storage", (x.untyped_storage(), x)


def generators():
    generator = varlib.Generator().manual_seed(7)
    varlib.rand(3, generator=generator)
    yield "Generator", (generator,)
    yield "state", (generator.get_state(),)


def draw(saved):
    generator = (
        saved if isinstance(saved, varlib.Generator) else varlib.Generator().set_state(saved)
    )
    return [generator.initial_seed(), *varlib.randint(10**6, (4,), generator=generator).tolist()]


def helpers():
    """What programs keep beside a model, each with an expression that uses it as x."""
    hooked, rows = nn.Identity(), data.TensorDataset(varlib.arange(3.0))
    hooked.register_full_backward_hook(print)
    handle = hooked.register_forward_hook("saw {3}".format, with_kwargs=True)
    keys = nn.Linear(1, 1).load_state_dict({}, strict=False)
    entered = "x.__enter__(), is_grad_enabled(), x.__exit__(None, None, None), is_grad_enabled()"
    for name, value, use in (
        ("hooks", (hooked, handle), "[x[0](1), x[1].remove(), x[0](1), len(x[0]._backward_hooks)]"),
        ("keys", keys, "x.missing_keys"),
        ("no_grad", varlib.no_grad(), entered),
        ("inference_mode", varlib.inference_mode(), entered),
        ("use_allocator", varlib.memory.use_allocator("guarded"), entered),
        ("cuda.device", varlib.cuda.device(None), entered),
        ("cuda.stream", varlib.cuda.stream(None), entered),
        ("unbatched", data.DataLoader(rows, None), "[row[0].item() for row in x]"),
        ("objective", varlib.optim.ScipyObjective(varlib.logsumexp), "[type(x).__name__]"),
        ("required", varlib.optim.optimizer.required, "[repr(x)]"),
        ("error", varlib.serialization.CheckpointError("text"), "[repr(x)]"),
    ):
        yield name, (value, use)


# For each kind, its samples as (name, objects), and a function of those objects.
KINDS = {
    "name": (public_names, is_the_same_name),
    "value": (small_values, is_the_same_value),
    "layer": (layers, call_layer),
    "container": (containers, members),
    "optimizer": (optimizers, descend),
    "scheduler": (schedulers, follow),
    "distribution": (distributions, density),
    "constraint": (ranges, lambda constraint, value: numbers(constraint.check(value))),
    "loader": (loaders, lambda loader: numbers(list(loader))),
    "storage": (storages, lambda storage, x: [len(storage), x.untyped_storage() is storage]),
    "generator": (generators, draw),
    "helper": (helpers, lambda x, use: [str(eval(use, vars(varlib) | {"x": x}))]),
}


def stored():
    """A list of (kind, name, stream, outcome)."""
    return pickle.loads(gzip.decompress(STORE.read_bytes())) if STORE.exists() else []


def outcome_of(kind, stream):
    return KINDS[kind][1](*pickle.loads(stream))


def add_new_streams():
    entries = stored()
    known = {stream for _, _, stream, _ in entries}
    for kind, (samples, _) in KINDS.items():
        varlib.manual_seed(0)
        for name, objects in samples():
            if (stream := pickle.dumps(objects, 4)) not in known:
                entries.append((kind, name, stream, outcome_of(kind, stream)))
                print("added", kind, name)
    STORE.write_bytes(gzip.compress(pickle.dumps(entries, 4), mtime=0))


if __name__ == "__main__":
    add_new_streams()
