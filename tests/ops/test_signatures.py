"""What `inspect.signature` says of a callable written in C is true."""

import inspect
from inspect import Parameter

import numpy as np
import public_api
import pytest

import varlib
from varlib._composed.compose import ALL_FORMS
from varlib._core import signatures

from .cases import cases
from .compare import assert_matches, checking
from .records import OPS

PUBLIC = [entry for entry in public_api.all_entries() if entry.name not in public_api.PROTOCOLS]
PUBLIC_OPS = [entry.value for entry in PUBLIC if isinstance(entry.value, signatures.Op)]


def forms_of(op):
    """The callables that take the record's samples, with any keywords that they need besides."""
    if op.has("function"):
        function = varlib
        for name in op.name.split("."):
            function = getattr(function, name)
        yield function, {"out": None} if op.has("out") else {}
    for form, name in ("method", op.name), ("inplace", op.name + "_"):
        if op.has(form):
            yield getattr(varlib.Variable, name), {}


def sample_calls(op):
    for case in cases(op, op.dtypes[-1:]):
        yield case, *case.run(case.tensors(), lambda *args, **kwargs: (args, kwargs))


def test_the_sample_calls_of_every_record_bind():
    for op in OPS:
        for case, args, kwargs in sample_calls(op):
            for form, extra in forms_of(op):
                with checking(case, form.__name__):
                    inspect.signature(form).bind(*args, **kwargs, **extra)


def test_a_sample_call_gives_the_same_with_its_names_and_defaults_spelled_out():
    spelled_out = 0
    for op in OPS:
        form, _ = next(forms_of(op), (None, None))
        if len(getattr(form, "_overloads", ())) != 1 or form.__name__.endswith("_"):
            continue
        signature = inspect.signature(form)
        for case, args, kwargs in list(sample_calls(op))[:2]:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            by_name = bound.arguments
            if more := by_name.pop("more", ()):
                name = list(signature.parameters)[list(signature.parameters).index("more") - 1]
                by_name[name] = (by_name[name], *more)
            by_position = [by_name.pop("self")] if "self" in by_name else []
            with checking(case):
                assert_matches(form(*by_position, **by_name), case.expected, op.tolerance)
            spelled_out += 1
    assert spelled_out > len(OPS)


def ways_to_call(signature):
    """Each split into positional and keyword arguments, with and without the optional ones."""
    parameters = list(signature.parameters.values())
    least = sum(p.kind == Parameter.POSITIONAL_ONLY for p in parameters)
    most = sum(p.kind < Parameter.KEYWORD_ONLY for p in parameters)
    for count in range(least, most + 1):
        rest = [p for p in parameters[count:] if p.kind != Parameter.VAR_POSITIONAL]
        yield [0] * count, {p.name: 0 for p in rest}
        yield [0] * count, {p.name: 0 for p in rest if p.default is p.empty}


def test_a_merged_signature_takes_every_call_that_an_overload_does():
    overloaded = [op for op in PUBLIC_OPS if len(op._overloads) > 1]
    assert varlib.arange in overloaded
    for op in overloaded:
        for overload in signatures.overloads(op):
            for args, kwargs in ways_to_call(overload):
                with checking(op, f"{len(args)} arguments and {list(kwargs)}"):
                    inspect.signature(op).bind(*args, **kwargs)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (varlib.add, "(input, other, *, alpha=1, out=None)"),
        (varlib.Variable.add_, "(self, /, other, *, alpha=1)"),
        (varlib.ones(1).add, "(other, *, alpha=1)"),
        (varlib.ones(1).reshape, "(shape, *more)"),
        (varlib.ones(1).uniform_, "(from_=0, /, to=1, *, generator=None)"),
        (varlib.median, "(input, dim=..., keepdim=False, *, out=None)"),
        (varlib.max, "(input, *args, other=..., dim=..., keepdim=False, out=None)"),
        (varlib.cummax, "(input, dim, *, out=None)"),
    ],
)
def test_some_signatures_in_full(function, expected):
    parameters = inspect.signature(function).parameters.values()
    assert str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters])) == expected


def calls_of_other_builtins():
    """Each with a value for every parameter."""
    x = varlib.ones(1, requires_grad=True)
    node, generator, storage = x.exp().grad_fn, varlib.Generator(), varlib.Storage(4)
    yield varlib.Variable, [[1.0], None, False, True]
    yield varlib.Generator, ["cpu"]
    yield varlib.Storage, [4, "cpu"]
    yield varlib.Size, [(2, 3)]
    yield varlib.device, ["cpu", 0]
    yield type(x.max(0)), [(x, x)]
    yield generator.manual_seed, [1]
    yield generator.set_state, [generator.get_state()]
    yield storage.resize_, [8]
    yield node.register_hook, [print]
    yield node.register_prehook, [print]
    for owner in varlib, x.detach(), x.shape, node, generator, storage:
        for entry in PUBLIC:
            is_c = inspect.isroutine(entry.value) and not inspect.isfunction(entry.value)
            is_owned = entry.owner is owner or entry.owner in type(owner).__mro__
            if is_c and is_owned and entry.value not in PUBLIC_OPS and entry.signatures() == ["()"]:
                yield getattr(owner, entry.name), []


def test_the_signatures_written_by_hand_are_true():
    for function, values in calls_of_other_builtins():
        with checking(function):
            parameters = list(inspect.signature(function).parameters.values())
            assert len(parameters) == len(values)
            for args, kwargs in ways_to_call(inspect.Signature(parameters)):
                given = dict(zip((p.name for p in parameters), values, strict=True))
                function(*values[: len(args)], **{name: given[name] for name in kwargs})
            with pytest.raises(TypeError):
                function(*values, None, None)


def test_numpy_bools_serve_as_flags_and_numpy_floats_are_no_dims():
    x = varlib.ones(2, 3)
    assert x.sum(0, keepdim=np.True_).shape == (1, 3)
    with pytest.raises(TypeError):
        x.sum(np.array(0.5))


@pytest.mark.parametrize("signature", ["odd(", "odd(x", "odd(x: Tensor | None) -> Tensor"])
def test_an_op_with_a_malformed_signature_is_not_defined(signature):
    with pytest.raises(ValueError, match="odd"):
        varlib._varext._define_op(signature, None, ALL_FORMS, abs)
    assert not hasattr(varlib._varext, "odd")
