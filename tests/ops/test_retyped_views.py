"""Views in another dtype: the parts of complex numbers, and raw bytes."""

import numpy as np
import pytest

import varlib
from varlib import view_as_complex, view_as_real

from .complex_cases import (
    assert_near,
    check_compiled,
    check_derivatives,
    check_on_device,
    check_vmap,
)


def random_arrays(seed):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(2, 3, 2)) @ [1, 1j], rng.normal(size=(3, 2))]


def read_parts(z, x):
    return (
        z.real,
        z.mT.imag[1:],
        view_as_real(z[1]),
        view_as_complex(x),
        view_as_complex(x[1:]).imag,
    )


def write_parts(z, x):
    w = z * 1
    earlier = w[1].imag
    w.real[0] = x[:, 0]
    w.imag.mul_(w.real)
    view_as_real(w)[1, 1:].mul_(x[:2])
    return w, earlier


def write_whole(z, x):
    w = z.mT.clone()
    earlier = w.real, view_as_real(w)[2]
    w.mul_(w.exp())
    w[0].imag = x[0]
    return w, *earlier


def write_reals_as_complex(z, x):
    y = x * 2
    earlier = view_as_complex(y)
    view_as_complex(y[1:]).mul_(z[0, 1:])
    view_as_complex(y)[0] = x[1, 1]
    y[2, 0] = z[1, 1].imag
    return y, earlier


def start_at_an_odd_offset(z, x):
    """The gradients of the pairs lie at an odd offset too."""
    pairs = view_as_real(z[0] * z[1]).flatten()
    return varlib.cat([x[0, :1], pairs]), view_as_complex(varlib.cat([pairs, x[0]])[2:6].view(2, 2))


PROGRAMS = [read_parts, write_parts, write_whole, write_reals_as_complex, start_at_an_odd_offset]
for_each_program = pytest.mark.parametrize("program", PROGRAMS)


@for_each_program
def test_derivatives_and_vmap(program):
    check_derivatives(lambda xs: program(*xs), random_arrays(0))
    check_vmap(lambda xs: program(*xs), [random_arrays(seed) for seed in range(3)])


@for_each_program
@pytest.mark.parametrize("tier", ["tape", "native"])
@pytest.mark.parametrize("has_gradient", [False, True])
def test_compiled(program, tier, has_gradient, monkeypatch):
    monkeypatch.setenv("VARLIB_COMPILE", tier)
    samples = [random_arrays(0), random_arrays(1)]
    assert check_compiled(program, lambda xs, function: function(*xs), samples, has_gradient)


@pytest.mark.usefixtures("nvrtc")
def test_on_a_device():
    check_on_device(lambda xs: write_reals_as_complex(*xs), random_arrays(0), has_gradient=False)


def test_long_compiled_loops_see_writes_through_a_part():
    def program(z):
        w = z * z
        w.imag.add_(w.real)
        return (w * 2).real + view_as_real(w).square().sum(-1), w.view(varlib.float64) + 1

    samples = [[np.random.default_rng(i).normal(size=(5000, 2)) @ [1, 1j]] for i in range(2)]
    assert check_compiled(program, lambda xs, function: function(*xs), samples, False)


def test_a_replay_needs_the_offset_that_the_view_had():
    compiled, x = varlib.compile(lambda pair: view_as_complex(pair)), varlib.arange(5.0)
    assert [compiled(x[i : i + 2]).item() for i in (0, 0, 0, 0, 2)] == [1j] * 4 + [2 + 3j]
    assert varlib.compiler.explain(compiled).replayed
    with pytest.raises(RuntimeError, match="storage offset"):
        compiled(x[1:3])


def test_vmap_refuses_samples_of_half_an_element():
    with pytest.raises(RuntimeError, match="whole number"):
        varlib.vmap(lambda x: view_as_complex(x[:2]))(varlib.ones(4, 3))


def test_the_parts_share_memory_and_a_version():
    z = varlib.tensor([1 + 2j, 3 + 4j])
    assert z.real._base is z.imag._base is z
    z.real, z.imag = z.imag, 0
    z.imag += varlib.tensor([1, 2])
    assert z.tolist() == [2 + 1j, 4 + 2j]
    weight = varlib.ones(2, requires_grad=True)
    y = (weight * z).abs().sum()
    z.view(varlib.int64).zero_()
    with pytest.raises(RuntimeError, match=r"in-?place|in place"):
        y.backward()


def test_an_operand_may_overlap_the_target_in_another_dtype():
    z = varlib.tensor([1 + 2j, 3 + 4j])
    assert z.mul_(view_as_real(z)[0]).tolist() == [1 + 2j, 6 + 8j]


def test_a_write_through_a_part_separates_a_lazy_clone():
    z = varlib.tensor([1 + 2j])
    clone = z._lazy_clone()
    clone.imag.zero_()
    assert (z.item(), clone.item()) == (1 + 2j, 1)


def test_a_real_variable_is_its_own_real_part():
    x = varlib.ones(2)
    assert x.real is varlib.real(x) is x.conj() is x.conj_physical_() is x
    assert not x.is_conj() and not (x * 1j).conj().is_conj() and not x.is_neg()
    with pytest.raises(RuntimeError, match=r"^imag: expected a complex dtype"):
        varlib.imag(x)


@pytest.mark.parametrize("name", ["uint8", "int16", "float16", "int32", "float64", "complex128"])
def test_bytes_are_viewed_as_numpy_views_them(name):
    array = np.arange(48, dtype=np.float32).reshape(4, 12)
    x = varlib.tensor(array, requires_grad=True)[1::2, 4:]
    view = x.view(getattr(varlib, name))
    assert not view.requires_grad
    assert view.const_data_ptr() == x.const_data_ptr()
    assert_near(view, array[1::2, 4:].view(name), 0)


@pytest.mark.parametrize(
    ("x", "why"),
    [
        (varlib.ones(()), "stride of 1"),
        (varlib.ones(2, 2).T, "stride of 1"),
        (varlib.ones(3), "hold whole elements"),
        (varlib.ones(3)[1:], "storage offset"),
        (varlib.ones(2, 3)[:, :2], "each stride"),
        (varlib.from_numpy(np.ones(3, np.float32)[1:]), "aligned"),
    ],
)
def test_a_wider_view_needs_whole_elements(x, why):
    with pytest.raises(RuntimeError, match=f"^view: .*{why}"):
        x.view(varlib.float64)


@pytest.mark.parametrize("view", [varlib.real, view_as_real, lambda z: z.view(varlib.uint8)])
@pytest.mark.parametrize("layout", [((0,), (1,), 2**62), ((1, 1), (2**62, 1))])
def test_an_unused_offset_or_stride_does_not_wrap_around(view, layout):
    with pytest.raises(RuntimeError, match="overflows 64 bits"):
        view(varlib.zeros(1, dtype=varlib.complex64).as_strided(*layout))


def test_an_empty_view_is_no_way_to_misaligned_elements():
    with pytest.raises(RuntimeError, match="aligned"):
        varlib.from_numpy(np.zeros(17, np.uint8)[1:])[:0].view(varlib.float64)


def test_complex_numbers_need_only_the_alignment_of_their_parts():
    parts = np.arange(201, dtype=np.float32)[1:]
    z = view_as_complex(varlib.from_numpy(parts).view(-1, 2))
    expected = parts.view(np.complex64)[::2].tolist()
    assert z[::2].clone().tolist() == expected
    z.fill_(1j)
    assert parts.tolist() == [0, 1] * 100
