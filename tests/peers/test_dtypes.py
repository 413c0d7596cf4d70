"""Half and complex data against PyTorch: draws, printing, limits and DLPack."""

import numpy as np
import pytest
import torch

import varlib

HALVES, COMPLEX = ["float16", "bfloat16"], ["complex64", "complex128"]
DRAWS = [
    "lib.rand(n, dtype=dtype)", "lib.randn(n, dtype=dtype)", "x.uniform_(-0.3, 1.7)",
    "x.normal_(0.3, 1.7)", "x.T.normal_()", "lib.rand_like(x.T)", "lib.randn_like(x)",
    "lib.normal(x, 2.0)", "lib.nn.init.kaiming_uniform_(x)", "lib.nn.init.xavier_normal_(x)",
]  # fmt: skip
REAL_DRAWS = [
    "x.exponential_(0.3)", "x.log_normal_(0.3, 0.7)", "x.cauchy_()", "x.geometric_(0.3)",
    "x.bernoulli_(0.3)", "x.bernoulli()", "x.random_()", "x.random_(-3, 5000)", "lib.poisson(x)",
    "lib.randperm(min(n, 200), dtype=dtype)", "lib.normal(x, x)", "x.multinomial(2, True)",
    "lib.nn.functional.dropout(x, 0.3)", "lib.nn.functional.dropout1d(x, 0.3)",
    "lib.nn.init.trunc_normal_(x)",
]  # fmt: skip


def as_text(value):
    return repr(value).replace("varlib.", "torch.")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", HALVES + COMPLEX)
def test_draws_and_the_place_in_the_stream(name):
    def run(lib, program, n):
        dtype = getattr(lib, name)
        x = lib.full((n, 3), 0.375, dtype=dtype)
        lib.manual_seed(n)
        draws = eval(program, {"lib": lib, "n": n, "x": x, "dtype": dtype})
        return as_text(draws.dtype), lib.rand(2).tolist(), draws.cdouble().numpy()

    tolerance = max(2 * torch.finfo(getattr(torch, name)).eps, 1e-5)
    for program in DRAWS + REAL_DRAWS * (name in HALVES):
        for n in 1, 5, 16, 17, 257, 1001:
            (*want, theirs), (*got, ours) = (run(lib, program, n) for lib in (torch, varlib))
            assert got == want, (program, n)
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=f"{program} {n}")


@pytest.mark.parametrize("name", HALVES + COMPLEX)
def test_printing_and_limits(name):
    assert repr(varlib.finfo(getattr(varlib, name))) == repr(torch.finfo(getattr(torch, name)))
    rng = np.random.default_rng(0)
    for shape in (), (0,), (2, 0), (3,), (23,), (2, 9), (40, 40):
        for scale in 1e-6, 1, 300:
            a, b = rng.normal(size=(2, *shape)) * scale
            special = np.where(a > scale, np.nan, np.where(b > scale, -np.inf, -0.0))
            for real, imaginary in (
                (a, b),
                (a.round(), b),
                (a, b.round()),
                (special, a),
                (a, special),
            ):
                values = np.stack([real, imaginary], -1).view(complex)[..., 0]
                x = torch.tensor(values if name in COMPLEX else real).to(getattr(torch, name))
                assert as_text(varlib.from_dlpack(x)) == repr(x)


@pytest.mark.parametrize("name", HALVES + COMPLEX)
def test_dlpack_shares_memory_both_ways(name):
    x = torch.zeros(2, 3, dtype=getattr(torch, name))
    back = torch.from_dlpack(varlib.from_dlpack(x.T).fill_(1.5))
    assert (back.dtype, back.data_ptr(), x.sum().item()) == (x.dtype, x.data_ptr(), 9)
