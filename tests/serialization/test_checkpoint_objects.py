"""What a checkpoint keeps beyond values: aliasing, identity, attributes and allowed classes."""

import argparse
import collections
import dataclasses
import enum
import io
import os
import pathlib
import pickle

import pytest
from fuzz.checkpoints import parts_of
from fuzz.oracles import describe, loaded, saved
from fuzz.torch_files import archive_of

import varlib
from varlib import nn, serialization
from varlib.serialization import CheckpointError, safe_globals
from varlib.serialization._allowed import Allowed

DATA = pathlib.Path(__file__).parents[1] / "data"
Pair = collections.namedtuple("Pair", "left right")


def reloaded(state):
    return loaded(saved(state))


def every_new_kind():
    """What data/v2.checkpoint holds."""
    weight = nn.Parameter(varlib.arange(6.0).view(2, 3))
    weight.decays, weight.itself = False, weight
    model = collections.OrderedDict(weight=weight.detach(), row=weight.detach()[1])
    model._metadata = {"": {"version": 2}}
    series, shared = varlib.arange(9), [1]
    state = {
        "model": model,
        "tied": [weight, weight],
        "views": [series[:6].unfold(0, 3, 1), series[4:8], varlib.eye(2).T, *varlib.eye(2).T],
        "buffer": nn.Buffer(varlib.ones(1).expand(3), persistent=False),
        "containers": [collections.deque([shared], 5), collections.defaultdict(list, a=shared)],
        "others": [frozenset([1]), bytearray(b"\xff"), complex(-0.0, 1), varlib.strided, float],
        "objects": [argparse.Namespace(rate=0.5), slice(1, 2)],
    }
    state["itself"] = state
    return state


@pytest.mark.parametrize("is_stored", [False, True])
def test_every_new_kind_comes_back_also_from_the_sample_of_version_2(is_stored):
    with safe_globals([argparse.Namespace, slice]):
        state = varlib.load(DATA / "v2.checkpoint") if is_stored else reloaded(every_new_kind())
    assert describe(state) == describe(every_new_kind())
    with varlib.no_grad():
        state["tied"][0].zero_()
    state["views"][1].zero_()
    assert (state["model"]["row"].tolist(), state["views"][0][-1].tolist()) == ([0] * 3, [3, 0, 0])


def test_views_keep_their_strides_and_offsets():
    x = varlib.arange(24.0).view(2, 3, 4)
    views = [x[1, :, ::2], x.permute(2, 0, 1), x[0, 0].expand(5, 4), x.flatten()[7]]
    assert [(v.stride(), v.storage_offset(), v.tolist()) for v in reloaded(views)] == [
        (v.stride(), v.storage_offset(), v.tolist()) for v in views
    ]
    assert reloaded(x.permute(2, 0, 1)).stride() == (1, 12, 4)


@pytest.mark.parametrize(
    ("make", "count"),
    [
        (lambda x: [x[3, 5:9]], 4),
        (lambda x: [x[0, :2], x[-1, -2:]], 4),
        (lambda x: [x[:, 7]], 200),
        (lambda x: [x[:, 0], x[:, -1]], 400),
        (lambda x: [x[:, 3:5], x[:, 4], x[10:, 4:6]], 600),
        (lambda x: [x[::2, 0], x[::3, 0]], 199),
        (lambda x: [x[:, 1].unfold(0, 100, 1)], 200),
        (lambda x: [x[0].expand(2**40, 300)], 300),
        (lambda x: [x.unfold(0, 50, 1).unfold(1, 50, 1)], 60_000),
        (lambda x: [x, x.T, x[1:], x.flatten()], 60_000),
    ],
)
def test_only_the_elements_that_are_shown_are_stored_and_only_once(make, count):
    views = make(varlib.arange(60_000, dtype=varlib.int32).view(200, 300))
    data = saved(views)
    assert len(parts_of(data)[1]) == 4 * count
    for view, twin in zip(views, loaded(data), strict=True):
        corner = (slice(-3, None),) * view.ndim
        assert (twin.shape, twin[corner].tolist()) == (view.shape, view[corner].tolist())


def test_elements_that_no_view_shows_stay_out_of_the_file():
    x = varlib.full((5, 5), 7, dtype=varlib.uint8)
    x[0], x[:, 0] = 1, 1
    assert 7 not in parts_of(saved([x[0], x[:, 0]]))[1]


def test_a_write_through_one_loaded_view_is_noticed_by_the_graph_of_another():
    x = varlib.ones(3)
    whole, part = reloaded([x, x[1:]])
    loss = (whole * varlib.ones(3, requires_grad=True)).sum()
    part.zero_()
    with pytest.raises(RuntimeError):
        loss.backward()


def test_an_attribute_may_have_the_name_of_a_method():
    (weight := nn.Parameter(varlib.eye(2).T)).stride = 2
    twin = reloaded(weight)
    assert (twin.stride, twin.tolist()) == (2, [[1, 0], [0, 1]])


def test_hooks_are_left_out_with_a_warning():
    for register in varlib.Tensor.register_hook, varlib.Tensor.register_post_accumulate_grad_hook:
        register(weight := varlib.ones(1, requires_grad=True), print)
        with pytest.warns(UserWarning, match=r"leaving out the hooks of \['w'\]"):
            saved({"w": weight})


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass(frozen=True, slots=True)
class Options:
    depth: int


class Table(dict):
    pass


class Rows(list):
    pass


class Scaled(nn.Parameter):
    __slots__ = ("scale",)


class Doubles:
    def __getstate__(self):
        return 21

    def __setstate__(self, state):
        self.value = 2 * state


RECORDS = [argparse.Namespace(a=[1]), Pair(1, 2), Colour.RED, Options(3), pathlib.Path("a/b")]


@pytest.mark.parametrize("value", RECORDS, ids=repr)
def test_a_record_is_always_saved_and_loads_only_while_allowed(value):
    data = saved({"key": [value]})
    name = f"{type(value).__module__}.{type(value).__qualname__}"
    assert serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data)) == [name]
    with safe_globals([type(value)]):
        assert repr(loaded(data)) == repr({"key": [value]})
        assert serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data)) == []
    with pytest.raises(pickle.UnpicklingError, match=f"needs {name}.*safe_globals"):
        varlib.load(io.BytesIO(data), weights_only=False)


@pytest.mark.parametrize("protocol", [None, 2, 4], ids=["own format", "protocol 2", "protocol 4"])
def test_allowed_classes_follow_the_conventions_of_pickle(protocol):
    table = Table(rows=Rows([1, Pair(2, 3)]), history=collections.defaultdict(list, a=[1]))
    table.owner, table["doubles"] = table, Doubles()
    with safe_globals([Table, Rows, Pair, Doubles, collections.defaultdict, list]):
        data = archive_of({"data.pkl": pickle.dumps(table, protocol)}) if protocol else saved(table)
        twin = loaded(data)
    assert (type(twin), twin.owner is twin, twin["doubles"].value) == (Table, True, 42)
    assert (type(twin["rows"]), twin["rows"][1].right, twin["history"]["b"]) == (Rows, 3, [])


def test_allowed_subclasses_and_whole_models():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[0].weight = model[1].weight = Scaled(varlib.eye(2))
    model[0].weight.scale = 3
    with safe_globals([nn.Sequential, nn.Linear, Scaled]):
        twin = reloaded(model)
    assert (type(weight := twin[0].weight), weight.scale, weight is twin[1].weight) == (
        Scaled, 3, True
    )  # fmt: skip
    assert varlib.equal(twin(varlib.ones(2)), model(varlib.ones(2)))


def hiding_a_method():
    (ordered := collections.OrderedDict()).keys = 1
    return ordered


def holding_itself():
    (outer := ([],))[0].append(outer)
    return outer


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Table, "a Table at 'key' cannot be stored"),
        (Scaled, "a Scaled at 'key' cannot be stored"),
        (lambda: range(3), "a range at"),
        (lambda: collections.defaultdict(lambda: 0), "<lambda> at 'key.default_factory'"),
        (hiding_a_method, "cannot keep the attribute 'keys'"),
        (holding_itself, "a tuple at 'key.0.0' contains itself"),
        (lambda: [collections.namedtuple("A", "")() for _ in "ab"], "has the name of another"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(make, message):
    with pytest.raises(TypeError, match=message):
        saved({"key": make()})


def test_the_list_of_allowed_globals():
    data = saved(Pair(1, 2))
    serialization.add_safe_globals([Table])
    try:
        with safe_globals([Table, entry := (Rows, f"{__name__}.Pair")]):
            assert serialization.get_safe_globals() == [Table, entry]
            assert type(loaded(data)) is Rows
        assert serialization.get_safe_globals() == [Table]
        with pytest.raises(TypeError, match="expected a class"):
            serialization.add_safe_globals([Rows, "Pair"])
        assert serialization.get_safe_globals() == [Table]
    finally:
        serialization.clear_safe_globals()
    assert serialization.get_safe_globals() == []
    with safe_globals([os.getpid]), pytest.raises(CheckpointError, match="no checkpoint may use"):
        loaded(archive_of({"data.pkl": pickle.dumps(os.getpid, 2)}))


def test_constraints_need_no_permission():
    """Pyro saves them with its parameters."""
    from varlib.distributions import constraints

    file = io.BytesIO()
    varlib.save([constraints.real_vector, constraints.interval(varlib.zeros(2), 3.0)], file)
    file.seek(0)
    assert varlib.serialization.get_unsafe_globals_in_checkpoint(file) == []
    file.seek(0)
    vector, interval = varlib.load(file)
    assert vector.event_dim == 1
    assert interval.check(varlib.tensor([1.0, 4.0])).tolist() == [True, False]


@pytest.mark.parametrize("name", ["Tensor", "_all_samples", "is_dependent", "_DependentProperty"])
def test_the_rest_of_the_constraints_module_needs_permission(name):
    with pytest.raises(CheckpointError, match=name):
        Allowed().find(f"varlib.distributions.constraints.{name}")
