"""The private names and the switches that libraries reach for."""

import collections
import functools
import importlib
import io
import pickle
from pathlib import Path

import pytest

import varlib as torch
from varlib import _compat
from varlib.autograd import functional
from varlib.optim import lbfgs
from varlib.utils import _pytree as pytree


@pytest.mark.parametrize("place", _compat.PLACES)
def test_every_name_in_the_table_is_there(place):
    path = f"varlib.{place}".rstrip(".")
    module = functools.reduce(getattr, path.split(".")[1:], torch)
    assert module is importlib.import_module(path)
    assert [name for name in _compat.origins(path) if not hasattr(module, name)] == []
    with pytest.raises(AttributeError, match=r"varlib has and lacks"):
        _ = module.nothing


def test_the_version_compares_as_a_version():
    version = torch.version.__version__
    assert "2.8" < version < "10" and (2, 2) < version <= (2, 13) and version > "2.13.0rc1"
    assert version == "2.13" and version != "2.1.3" and version != "junk" and version[0] == "2"


def test_mixed_precision_is_off_and_cannot_be_turned_on():
    with torch.autocast("cpu", enabled=False):
        assert not torch.is_autocast_enabled("cpu")
    with pytest.raises(NotImplementedError, match="mixed precision"), torch.autocast("cpu"):
        pass
    with pytest.warns(UserWarning, match="no mps device"), torch.amp.autocast("mps"):
        pass
    with pytest.raises(NotImplementedError, match="mixed precision"):
        torch.GradScaler("cpu")
    x, scaler = torch.ones(1, requires_grad=True), torch.cuda.amp.GradScaler(enabled=False)
    scaler.scale(3 * x).backward()
    scaler.step(torch.optim.SGD([x], lr=1))
    assert x.item() == -2


def test_determinism_is_promised_only_without_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(NotImplementedError, match="may not repeat"):
        torch.use_deterministic_algorithms(True)
    assert not torch.are_deterministic_algorithms_enabled()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    torch.set_deterministic_debug_mode("warn")
    assert (
        torch.are_deterministic_algorithms_enabled() and torch.get_deterministic_debug_mode() == 1
    )
    torch.use_deterministic_algorithms(False)


def test_what_is_absent_can_be_asked_about_but_not_made():
    x = torch.ones(1)
    assert not isinstance(x, torch.sparse.FloatTensor | torch.cuda.FloatTensor)
    assert x.layout != torch.sparse_coo and not torch.distributed.is_available()
    with pytest.raises(NotImplementedError, match="varlib lacks"):
        torch.profiler.profile()


def test_a_function_can_tell_that_it_is_traced_or_transformed():
    seen = []

    def look(x):
        seen.append((torch._C._get_tracing_state(), torch._C._are_functorch_transforms_active()))
        return x.sum()

    x = torch.ones(2)
    for run in look, torch.vmap(look), torch.func.grad(look), lambda x: torch.jit.trace(look, x):
        run(x)
    assert seen[:4] == [(None, False), (None, True), (None, True), (True, False)]


def test_trace_module_traces_the_named_methods_and_shares_parameters():
    class Model(torch.nn.Linear):
        def scaled(self, x):
            return self.factor * self(x)

    model, x = Model(1, 1), torch.ones(1)
    model.factor = 2
    traced = torch.jit.trace_module(model, {"scaled": (x,), "forward": x})
    assert torch.equal(traced(x), model(x))
    model.factor = 3
    model.weight.data.fill_(5)
    assert torch.equal(traced.scaled(x), 2 * model(x)) and torch.equal(
        model.scaled(x), 3 * model(x)
    )


def test_jit_isinstance_looks_into_containers():
    is_instance = torch.jit.isinstance
    assert is_instance({"a": [(1, None)]}, dict[str, list[tuple[int, int | None]]])
    assert not is_instance([1, "a"], list[int]) and not is_instance((1,), tuple[int, int])
    assert "isinstance" not in vars(torch.jit)


def test_the_line_search_meets_the_conditions_that_it_is_given():
    def objective(x, step, direction):
        point = x + step * direction
        return (point**4).sum(), 4 * point**3

    x, direction = torch.tensor([2.0], dtype=torch.float64), -torch.ones(1, dtype=torch.float64)
    loss, gradient = objective(x, 0, direction)
    found = lbfgs._strong_wolfe(objective, x, 0.01, direction, loss, gradient, -32.0, c2=0.01)
    assert abs(found[1].item()) <= 0.32 and found[0] == objective(x, found[2], direction)[0]
    assert lbfgs._cubic_interpolate(0, 1, -2, 3, 4, 4) == pytest.approx(1)  # (x - 1) ** 2
    assert lbfgs._cubic_interpolate(0, 1, -2, 3, 4, 4, bounds=(2, 3)) == 2


def test_a_jacobian_can_be_put_together_from_the_helpers():
    is_tuple, inputs = functional._as_tuple(torch.tensor([1.0, 2.0]), "inputs", "jacobian")
    inputs = functional._grad_preprocess(inputs, create_graph=False, need_graph=True)
    outputs = inputs[0] ** 2, inputs[0].sum(0, keepdim=True)
    basis = functional._construct_standard_basis_for(outputs, (2, 1))

    def row(seeds):
        return *torch.autograd.grad(outputs, inputs, seeds), None

    rows, nothing = torch._vmap_internals._vmap(row, allow_none_pass_through=True)(basis)
    blocks = functional._grad_postprocess(((rows,),), create_graph=False)
    jacobian = functional._tuple_postprocess(blocks, (False, is_tuple))
    assert jacobian.tolist() == [[2, 0], [0, 4], [1, 1]] and nothing is None


def test_trees_keep_their_form():
    Point = collections.namedtuple("Point", "x y")
    tree = {"a": [1, Point(2, None)], "b": collections.defaultdict(list, c=collections.deque([3]))}
    leaves, spec = pytree.tree_flatten(tree)
    assert leaves == [1, 2, None, 3] and pytree.tree_unflatten(leaves, spec) == tree
    assert pytree.tree_leaves(pytree.tree_map_only(int, str, tree)) == ["1", "2", None, "3"]
    assert pytree.tree_map(max, {"a": 1, "b": 4}, {"b": 2, "a": 3}) == {"a": 3, "b": 4}
    assert pytree._broadcast_to_and_flatten({"a": 0, "b": 1}, spec) == [0, 0, 0, 1]
    assert pytree._broadcast_to_and_flatten([0], spec) is None
    largest = torch.ones(2).max(0)
    assert type(pytree.tree_map(torch.neg, largest)) is type(largest)
    assert pytree.tree_map(str, [torch.Size([2, 3])]) == [("2", "3")]
    with pytest.raises(ValueError, match="4 leaves, not 1"):
        pytree.tree_unflatten([1], spec)


def test_a_tuple_plus_a_size_is_a_size():
    shape = torch.ones(2, 3).shape
    for size in (1,) + shape, shape + (True,), shape + (torch.tensor(1),), shape[:0] + ():  # noqa: RUF005
        assert type(size) is torch.Size and all(type(item) is int for item in size)
    assert (1,) + shape == (1, 2, 3) and 2 * shape == (2, 3, 2, 3)  # noqa: RUF005
    with pytest.raises(TypeError):
        _ = shape + (0.5,)  # noqa: RUF005
    assert (None,) + shape == (None, 2, 3)  # noqa: RUF005
    with pytest.raises(TypeError):
        _ = shape + [1]  # noqa: RUF005


def test_a_typed_storage_has_the_elements_of_the_whole_base():
    base = torch.arange(4, dtype=torch.int16)
    storage = base[2:].storage()
    storage[0] = 7
    assert (len(storage), storage.nbytes(), storage[1]) == (4, 8, 1)
    assert storage.tolist() == base.tolist() == [7, 1, 2, 3]
    assert storage.data_ptr() == base.data_ptr() and base._cdata != base[:]._cdata


class Reducing(torch.Tensor):
    def __reduce_ex__(self, protocol):
        build, arguments = super().__reduce_ex__(protocol)
        return build, arguments


def test_a_subclass_that_reduces_itself_gets_a_pair():
    x = Reducing([1.0])
    x.unit = "kg"
    loaded = pickle.loads(pickle.dumps(x))
    assert (type(loaded), loaded.tolist(), loaded.unit) == (Reducing, [1], "kg")


def test_the_stored_pickle_of_such_a_subclass_loads():
    class Finding(pickle.Unpickler):
        def find_class(self, module, name):
            return Reducing if name == "Reducing" else super().find_class(module, name)

    stream = (Path(__file__).parents[1] / "data/v1_reducing.pickle").read_bytes()
    loaded = Finding(io.BytesIO(stream)).load()
    assert b"load_whole" in stream and type(loaded) is Reducing
    assert (loaded.tolist(), loaded.grad.tolist(), loaded.unit) == ([1, 2], [3, 4], "kg")


def test_a_jvp_can_read_what_was_saved_for_it_by_name():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_forward(x)
            return x * x

        @staticmethod
        def jvp(ctx, tangent):
            return 2 * ctx.saved_for_forward[0] * tangent

    assert torch.func.jvp(Square.apply, (torch.tensor(3.0),), (torch.tensor(1.0),))[1] == 6


def test_the_deprecated_functions():
    assert torch.range(1, 2, 0.5).tolist() == [1, 1.5, 2] and torch.range(3, 1, -1).sum() == 6
    assert torch.range(1, 4, 2, dtype=torch.int64).tolist() == [1, 3]
    doubling = 2 * torch.eye(2)
    assert [torch.chain_matmul(*[doubling] * n)[0, 0] for n in (1, 2, 3)] == [2, 4, 8]
    torch.testing.assert_allclose(torch.ones(1), [1.00005])
    with pytest.raises(AssertionError):
        torch.testing.assert_allclose(torch.ones(1), [1.001])
    with pytest.raises(RuntimeError, match="do not lead"):
        torch.range(2, 1)


def test_the_copying_forms_of_views_have_memory_of_their_own():
    x = torch.arange(6.0).view(2, 3)
    copies = [torch.t_copy(x), torch.slice_copy(x, 1, 1), *torch.unbind_copy(x)]
    x.zero_()
    assert [copy.sum().item() for copy in copies] == [15, 12, 3, 12] and copies[0].is_contiguous()


def test_other_spellings():
    x = torch.tensor([[3.0, 0], [0, 4]])
    assert (torch.frobenius_norm(x, (0, 1)), torch.nuclear_norm(x)) == (5, 7)
    assert torch.constant_pad_nd(x[0], (1, -1), 2).tolist() == [2, 3]
    assert torch._weight_norm(x, x[:, :1]).tolist() == [[3, 0], [0, 0]]
    assert torch.cond(x.sum() > 9, torch.sum, torch.max, (x,)) == 4
    assert torch.while_loop(lambda n: n < 5, lambda n: (n * 2,), (1,)) == (8,)
    normalized = torch.batch_norm(x, x[0], x[1], None, None, True, 0.1, 1e-9, False)
    assert normalized.tolist() == [[3, 4], [-3, 4]]


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64, torch.half, torch.cfloat])
def test_made_tensors_keep_to_their_options(dtype):
    options = {"dtype": dtype, "device": "cpu", "exclude_zero": True, "noncontiguous": True}
    x = torch.testing.make_tensor(9, 9, low=-2, high=2, **options)
    assert (x.shape, x.dtype, x.stride()) == ((9, 9), dtype, (18, 2))
    assert x.all() and x.cfloat().real.abs().max() <= 2


def test_saved_values_can_be_moved_and_marked_as_changed():
    x = torch.ones(1, requires_grad=True)
    with torch.autograd.graph.save_on_cpu():
        assert torch.autograd.grad((x * x).sum(), x)[0] == 2
    square = x * x
    torch.autograd.graph.increment_version([x])
    with pytest.raises(RuntimeError, match=r"in.?place"):
        square.backward()


def test_scales_can_come_by_position_as_in_older_optimizers():
    x, y = torch.ones(1, 1), torch.full((1, 1), 3.0)
    sums = [x.add(2, y), torch.sub(x, 2, y), x.addcmul(2, y, y), torch.addcdiv(x, 2, y, y)]
    products = [x.addmm(2, y, y), x.addmm(2, 5, y, y), torch.addmm(2, x, 5, y, y)]
    assert [result.item() for result in sums + products] == [7, -5, 19, 3, 11, 47, 47]
    assert x.add_(torch.tensor(2.0), y) is x and x.item() == 7
    for args in (y, 2), (y, y), (2, 2, y):
        with pytest.raises(TypeError, match="too many positional"):
            x.add_(*args)
