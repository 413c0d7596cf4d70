"""What forward mode does besides single ops, which tests/ops/test_jvp.py covers."""

import gc
import math
import threading
import weakref
from functools import partial

import pytest

import varlib
from varlib import distributions, nn
from varlib.autograd import Function, forward_ad
from varlib.autograd.forward_ad import dual_level, make_dual, unpack_dual
from varlib.autograd.function import once_differentiable
from varlib.func import grad, hessian, jacfwd, jacrev, jvp
from varlib.nn import functional as F
from varlib.testing import assert_close
from varlib.utils.checkpoint import checkpoint

from .forward_programs import PROGRAMS


def vector(*values):
    return varlib.tensor(values, dtype=varlib.float64)


def tangent_of(x):
    tangent = unpack_dual(x).tangent
    return None if tangent is None else tangent.tolist()


def slope(function, x):
    return jvp(function, (x,), (varlib.ones_like(x),))[1]


@pytest.fixture
def dual():
    with dual_level():
        yield make_dual(vector(1, 2, 3), vector(1, 10, 100))


@pytest.mark.parametrize("program", PROGRAMS)
def test_programs_agree_with_reverse_mode(program):
    f = partial(program, varlib)
    x = varlib.arange(1.0, 13, dtype=varlib.float64).sin().view(3, 4)
    v = x.flip(0) + 0.5

    def loss(x):
        return f(x).sin().sum()

    def push(function):
        return lambda x: jvp(function, (x,), (v,))[1]

    assert_close(push(f)(x), varlib.autograd.functional.jvp(f, x, v)[1])
    expected = varlib.autograd.functional.vhp(loss, x, v)[1]
    assert_close(push(grad(loss))(x), expected)
    assert_close(grad(push(loss))(x), expected)
    assert_close(push(push(loss))(x), (expected * v).sum())
    assert_close((jacfwd(loss, randomness="same")(x) * v).sum(), push(loss)(x))


class TestDualLevel:
    def test_a_dual_shares_its_primal_and_tangent(self):
        x, t = vector(1, 2), vector(3, 4)
        with dual_level():
            primal, tangent = unpack_dual(make_dual(x, t))
            assert tangent is t
            assert primal.data_ptr() == x.data_ptr()
            assert tangent_of(primal) is tangent_of(x) is None

    def test_tangents_end_with_the_level(self):
        with dual_level():
            y = make_dual(vector(1), vector(1)).exp()
            tangent = weakref.ref(unpack_dual(y).tangent)
            assert tangent() is not None
        assert tangent() is None
        with dual_level():
            assert tangent_of(y * 2) is None

    def test_a_tangent_dies_with_its_owner_even_in_a_cycle(self, dual):
        weight = vector(1, 2, 3).requires_grad_()
        y = (dual * weight).exp()  # the graph of y's tangent saves y
        references = weakref.ref(y), weakref.ref(unpack_dual(y).tangent)
        del y
        gc.collect()
        assert [reference() for reference in references] == [None, None]

    def test_as_a_decorator_and_as_two_calls(self):
        def square():
            return tangent_of(make_dual(vector(3), vector(1)) ** 2)

        assert dual_level()(square)() == [6]
        level = forward_ad.enter_dual_level()
        try:
            assert square() == [6]
        finally:
            forward_ad.exit_dual_level(level=level)

    def test_a_tangent_takes_the_dtype_of_its_primal(self, dual):
        assert unpack_dual(make_dual(vector(1), varlib.ones(1))).tangent.dtype == varlib.float64

    def test_a_transform_can_run_inside(self, dual):
        assert tangent_of(slope(lambda x: x**3, dual)) == [6, 120, 1800]

    def test_misuse_outside(self):
        with pytest.raises(RuntimeError, match="make_dual: no level"):
            make_dual(vector(1), vector(1))
        with pytest.raises(RuntimeError, match="exit_dual_level"):
            forward_ad.exit_dual_level()
        with pytest.raises(RuntimeError, match="exit_dual_level"):
            slope(lambda x: forward_ad.exit_dual_level(), vector(1))
        with pytest.raises(RuntimeError, match="no level"):  # the failure closed its own
            make_dual(vector(1), vector(1))

    def test_misuse_inside(self, dual):
        for error, match, call in [
            (RuntimeError, "already", forward_ad.enter_dual_level),
            (RuntimeError, "already", lambda: make_dual(dual, dual)),
            (RuntimeError, r"shape \[1\]", lambda: make_dual(vector(1, 2), vector(1))),
            (RuntimeError, "level 1", lambda: unpack_dual(dual, level=1)),
            (ValueError, "int64", lambda: make_dual(varlib.tensor([1]), vector(1))),
            (TypeError, "float", lambda: make_dual(vector(1), 1.0)),
            (TypeError, "list", lambda: unpack_dual([])),
        ]:
            with pytest.raises(error, match=match):
                call()

    def test_each_thread_has_its_own(self, dual):
        seen = []

        def work():
            seen.append(tangent_of(dual * 2))
            with dual_level():
                seen.append(tangent_of(make_dual(dual, vector(5, 5, 5)) * dual))

        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        assert seen == [None, [5, 10, 15]]
        assert tangent_of(dual) == [1, 10, 100]


class TestWhatStopsATangent:
    def test_no_grad_does_not(self, dual):
        with varlib.no_grad():
            y = dual * dual
            y[0] *= 2
        assert tangent_of(y) == [4, 40, 600]

    def test_detaching_and_inference_mode_do(self, dual):
        with varlib.inference_mode():
            inferred = dual * 2
        for y in dual.detach(), dual.data, (dual * 2).detach_(), varlib.tensor(dual), inferred:
            assert tangent_of(y) is None

    def test_a_whole_transform_can_run_in_inference_mode(self):
        with varlib.inference_mode():
            assert slope(varlib.square, vector(3)).tolist() == [6]

    def test_random_fills_leave_zeros(self, dual):
        for fill in "normal_", "uniform_", "bernoulli_":
            assert tangent_of(getattr(dual.clone(), fill)()) == [0, 0, 0]
        assert tangent_of(dual) == [1, 10, 100]

    def test_running_statistics_get_none(self, dual):
        norm = nn.BatchNorm1d(1).double()
        assert tangent_of(norm(dual[:, None])) is not None
        assert tangent_of(norm.running_mean) is tangent_of(norm.running_var) is None

    @pytest.mark.parametrize(
        "choose",
        [
            lambda x, roots: varlib.where(x > 0, roots, 0.0).sum(),
            lambda x, roots: roots.masked_fill(x <= 0, 0).sum(),
            lambda x, roots: roots.nansum(),
            lambda x, roots: x.clamp(min=0).sqrt().amax(),
            lambda x, roots: x.clamp(min=0).sqrt().max(0).values,
        ],
    )
    def test_nan_stays_in_an_element_that_is_not_chosen(self, choose):
        assert slope(lambda x: choose(x, x.sqrt()), vector(-1, 4)).item() == 0.25


class TestWrites:
    def test_the_tangent_that_was_given_is_not_written(self):
        t = vector(1, 1)
        with dual_level():
            x = make_dual(vector(1, 2), t)
            x[0] *= 5
            assert tangent_of(x) == [5, 1]
        assert t.tolist() == [1, 1]

    def test_a_result_has_a_tangent_of_its_own(self):
        t = vector(1, 1)
        jvp(lambda x: x + 1, (vector(1, 2),), (t,))[1].zero_()
        assert t.tolist() == [1, 1]

    def test_a_loop_over_rows_updates_one_tangent(self, dual):
        out, addresses = varlib.zeros(3, 3, dtype=varlib.float64), set()
        for i in range(3):
            out[i] += dual
            addresses.add(unpack_dual(out).tangent.const_data_ptr())
        assert len(addresses) == 1

    def test_a_primal_may_overlap_itself_or_have_gaps(self):
        for x in vector(2).expand(3), vector(2, 0, 2, 0, 2)[::2]:
            assert jvp(lambda x: x[1:] * x[:2], (x,), (vector(1, 2, 4),))[1].tolist() == [6, 12]

    def test_a_write_that_the_primal_would_miss_raises(self):
        def double(x):
            return x.mul_(2)

        with pytest.raises(RuntimeError, match="dual Variable"):
            slope(double, vector(1).requires_grad_() * 2)
        with pytest.raises(RuntimeError, match="dual Variable"):
            slope(lambda x: slope(double, x), vector(1))

    def test_a_view_that_leaves_its_base_keeps_its_tangent(self, dual):
        with varlib.no_grad():
            view = (base := dual * 1)[1:]
        base.requires_grad_()
        assert tangent_of(view.requires_grad_(False)) == [10, 100]

    def test_replaced_data_of_another_shape_raises(self, dual):
        dual.data = vector(1, 2, 3, 4)
        for use in varlib.exp, lambda x: x[3] * 2:
            with pytest.raises(RuntimeError, match=r"tangent of shape \[3\]"):
                use(dual)


class TestNothingIsSilentlyLost:
    @pytest.mark.parametrize(
        ("error", "use"),
        [
            (NotImplementedError, lambda x: varlib.exp(x, out=vector(0, 0, 0))),
            (NotImplementedError, lambda x: varlib.exp(vector(0, 0, 0), out=x)),
            (RuntimeError, lambda x: x.numpy()),
            (RuntimeError, lambda x: x.resize_(5)),
            (BufferError, lambda x: x.__dlpack__()),
            (TypeError, lambda x: varlib.add(x, x, alpha=x[0])),
            (RuntimeError, lambda x: F.nll_loss(x.detach(), varlib.tensor(0), x)),
        ],
    )
    def test_what_cannot_follow_raises(self, dual, error, use):
        with pytest.raises(error):
            use(dual)
        assert (dual.tolist(), tangent_of(dual)) == ([1, 2, 3], [1, 10, 100])

    @pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad"])
    def test_an_optimizer_step_raises(self, dual, name):
        weight = vector(0, 0, 0).requires_grad_()
        (weight * dual).sum().backward()
        assert tangent_of(weight.grad) == [1, 10, 100]
        with pytest.raises(NotImplementedError, match="forward mode"):
            getattr(varlib.optim, name)([weight], lr=0.1).step()
        assert weight.tolist() == [0, 0, 0]

    @pytest.mark.parametrize(
        "make",
        [
            lambda x: distributions.Normal(x, x),
            lambda x: distributions.Uniform(-x, x),
            lambda x: distributions.Gamma(x, x),
            lambda x: distributions.Beta(x, x + 1),
            lambda x: distributions.StudentT(x, x, x),
            lambda x: distributions.MultivariateNormal(x, x.diag() + 0.1),
            distributions.Dirichlet,
            distributions.Exponential,
        ],
    )
    def test_reparameterized_draws(self, make):
        def draw(x):
            varlib.manual_seed(0)
            return make(x).rsample()

        x, v = vector(0.5, 2, 3), vector(1, -2, 3)
        assert_close(jvp(draw, (x,), (v,))[1], jacrev(draw)(x) @ v)

    @pytest.mark.parametrize("kind", ["hooks", "reentrant", "recomputing", "module"])
    def test_what_handles_saved_values_and_gradients(self, kind):
        def loss(x):
            if kind == "hooks":
                with varlib.autograd.graph.saved_tensors_hooks(varlib.detach, varlib.clone):
                    return x.exp().sum()
            if kind == "module":
                module = nn.Identity()
                module.register_full_backward_hook(lambda *_: calls.append(1))
                return module(x).exp().sum()
            return checkpoint(varlib.exp, x, use_reentrant=kind == "reentrant").sum()

        calls = []
        assert_close(slope(grad(loss), vector(1)), vector(math.e))
        assert calls == [1] * (kind == "module")

    @pytest.mark.parametrize("length", [varlib.norm, lambda x: varlib.hypot(x[0], x[1])])
    def test_a_function_of_a_length_has_its_curvature_at_zero(self, length):
        found = hessian(lambda x: (length(x) ** 2).exp())(vector(0, 0))
        assert (found.tolist(), found.requires_grad) == ([[2, 0], [0, 2]], False)


def function(forward, jvp=None, backward=None):
    methods = {"forward": forward, "jvp": jvp, "backward": backward}
    return type("Mine", (Function,), {k: staticmethod(v) for k, v in methods.items() if v}).apply


def saving_exp(ctx, x):
    y = x.exp()
    ctx.save_for_forward(y)
    ctx.save_for_backward(y)
    return y


def times_saved(ctx, vector):
    return vector * ctx.saved_tensors[0]


class TestFunctions:
    def test_every_nesting(self):
        exp, x = function(saving_exp, times_saved, times_saved), vector(1)
        for outer in jacfwd, jacrev:
            for inner in jacfwd, jacrev:
                assert outer(inner(exp))(x).item() == pytest.approx(math.e)

    @pytest.mark.parametrize("materializes", [True, False])
    def test_what_jvp_is_given(self, dual, materializes):
        def forward(ctx, x, constant, count, label):
            assert tangent_of(x * 2) is None
            ctx.set_materialize_grads(materializes)
            ctx.save_for_backward(x)
            ctx.mark_non_differentiable(sign := x.sign())
            return x * 2, sign, count + 1, label

        def rule(ctx, *tangents):
            seen.extend([ctx.saved_tensors, *(t if t is None else t.tolist() for t in tangents)])
            return tangents[0] * 2, None, None, None

        seen = []
        results = function(forward, rule)(dual, vector(1), varlib.tensor(1), "a")
        assert seen == [(), [1, 10, 100], [0] if materializes else None, None, None]
        assert list(map(tangent_of, results[:3])) == [[2, 20, 200], None, None]

    def test_a_result_that_is_an_argument_has_the_tangent_from_jvp(self, dual):
        y = function(lambda ctx, x: x, lambda ctx, t: -t)(dual)
        assert (tangent_of(y[:2]), tangent_of(dual)) == ([-1, -10], [1, 10, 100])

    @pytest.mark.parametrize("rule", [lambda ctx, t: t * 2, lambda ctx, t: t.mul_(2)])
    def test_a_dirty_view(self, dual, rule):
        def forward(ctx, x):
            ctx.mark_dirty(x.mul_(2))
            return x

        y = dual + 0
        function(forward, rule)(y[1:])
        assert (tangent_of(y), tangent_of(dual)) == ([1, 20, 200], [1, 10, 100])

    @pytest.mark.parametrize(
        ("rule", "error", "match"),
        [
            (None, NotImplementedError, "Mine, which does not implement jvp"),
            (lambda ctx, t: (t, t), RuntimeError, "2 tangents for 1 results"),
            (lambda ctx, t: t[:1], RuntimeError, r"shape \[1\] for a result of shape \[3\]"),
            (lambda ctx, t: 1.0, TypeError, "not float"),
        ],
    )
    def test_a_bad_jvp_raises(self, dual, rule, error, match):
        with pytest.raises(error, match=match):
            function(saving_exp, rule)(dual)
        assert tangent_of(dual * 2) == [2, 20, 200]

    @pytest.mark.parametrize(
        "backward", [once_differentiable(times_saved), lambda *args: times_saved(*args).detach()]
    )
    def test_a_backward_that_drops_tangents_raises(self, backward):
        exp = function(saving_exp, times_saved, backward)
        with pytest.raises(RuntimeError, match="differentiate twice"):
            hessian(lambda x: exp(x).sum())(vector(1, 2))

    def test_values_saved_for_jvp_are_let_go(self):
        y = function(saving_exp, times_saved)(vector(1).requires_grad_())
        node, reference = y.grad_fn, weakref.ref(y)
        del y
        assert (reference(), node.name()) == (None, "MineBackward")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("index", [..., 0], ids=str)
def test_a_refused_write_leaves_the_tangent(dual, index):
    backwards = varlib.from_numpy(vector(1, 2, 3).numpy()[::-1])
    target = make_dual(backwards, vector(4, 5, 6))
    with pytest.raises(RuntimeError, match="clone"):
        target[index].copy_(dual[index])
    assert (target.tolist(), tangent_of(target)) == ([3, 2, 1], [4, 5, 6])
