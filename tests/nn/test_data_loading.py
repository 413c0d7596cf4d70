"""Datasets, samplers and DataLoader."""

import collections
import itertools
import types

import numpy as np
import pytest
from support import run_python

import varlib
from varlib.utils import data
from varlib.utils.data import DataLoader

ROWS = data.TensorDataset(varlib.arange(20.0).view(10, 2), varlib.arange(10))
Point = collections.namedtuple("Point", "x name")


def labels(loader):
    return [y.tolist() for _, y in loader]


def seeded(seed):
    return varlib.Generator().manual_seed(seed)


@pytest.mark.parametrize("drop_last", [False, True])
def test_batches_in_order(drop_last):
    loader = DataLoader(ROWS, 4, drop_last=drop_last)
    assert labels(loader) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]][: 3 - drop_last]
    assert len(loader) == 3 - drop_last


def test_shuffling_is_new_each_epoch_and_repeatable():
    loader = DataLoader(ROWS, 10, shuffle=True, generator=seeded(1))
    (first,), (second,) = labels(loader), labels(loader)
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second
    assert labels(DataLoader(ROWS, 10, shuffle=True, generator=seeded(1))) == [first]


def test_indexing_rows_at_once_gives_what_collating_them_gives():
    subset = data.Subset(data.Subset(ROWS, [9, 7, 5, 3]), [2, 0, 1])
    one_by_one = DataLoader(subset, 2, collate_fn=lambda batch: data.default_collate(batch))
    assert repr(list(DataLoader(subset, 2))) == repr(list(one_by_one))
    assert labels(one_by_one) == [[5, 9], [7]]


def test_collating_keeps_the_structure_of_samples():
    samples = [
        {"p": Point(i / 2, str(i)), "n": (i, np.ones(1, np.int16), np.float32(i))} for i in (1, 2)
    ]
    (batch,) = DataLoader(samples, 2)
    assert repr(batch) == (
        "{'p': Point(x=tensor([0.5000, 1.0000], dtype=varlib.float64), name=('1', '2')), "
        "'n': [tensor([1, 2]), tensor([[1],\n        [1]], dtype=varlib.int16), tensor([1., 2.])]}"
    )
    assert type(next(iter(DataLoader(samples, None)))["n"][1]) is varlib.Variable
    with pytest.raises(RuntimeError, match="different lengths"):
        data.default_collate([[1], [1, 2]])
    with pytest.raises(TypeError, match="NoneType"):
        data.default_collate([None])


def test_a_stream_of_samples():
    class Counting(data.IterableDataset):
        def __iter__(self):
            return iter(range(5))

    assert [batch.tolist() for batch in DataLoader(Counting(), 2)] == [[0, 1], [2, 3], [4]]
    with pytest.raises(ValueError, match="IterableDataset"):
        DataLoader(Counting(), shuffle=True)


def test_samplers():
    assert labels(DataLoader(ROWS, batch_sampler=[[3, 1], [2]])) == [[3, 1], [2]]
    assert sorted(data.SubsetRandomSampler([8, 2])) == [2, 8]
    assert set(data.WeightedRandomSampler([0, 1, 0, 3], 100, generator=seeded(0))) == {1, 3}
    assert sorted(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    assert set(data.RandomSampler(range(3), True, 100, seeded(0))) == {0, 1, 2}


@pytest.mark.parametrize(
    ("lengths", "sizes"), [([7, 0, 3], [7, 0, 3]), ([0.35, 0.35, 0.3], [4, 3, 3])]
)
def test_random_split_partitions_the_dataset(lengths, sizes):
    parts = data.random_split(ROWS, lengths, seeded(0))
    assert list(map(len, parts)) == sizes
    joined = data.ConcatDataset(parts)
    assert sorted(joined[i][1].item() for i in range(-10, 0)) == list(range(10))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: data.random_split(ROWS, [5, 4]), ValueError),
        (lambda: data.TensorDataset(varlib.ones(2), varlib.ones(3)), AssertionError),
        (lambda: DataLoader(ROWS, 0), ValueError),
        (lambda: DataLoader(ROWS, shuffle=True, sampler=[0]), ValueError),
        (lambda: DataLoader(ROWS, 2, batch_sampler=[[0]]), ValueError),
        (lambda: DataLoader([], shuffle=True), ValueError),
        (lambda: DataLoader(ROWS, persistent_workers=True), ValueError),
        (lambda: DataLoader(ROWS, multiprocessing_context="fork"), ValueError),
        (lambda: DataLoader(ROWS, num_workers=1, multiprocessing_context="x"), ValueError),
        (lambda: DataLoader(ROWS, num_workers=1, timeout=-1), ValueError),
        (lambda: iter(DataLoader(ROWS, timeout=1)), AssertionError),
        (lambda: iter(DataLoader(ROWS, num_workers=1, prefetch_factor=0)), AssertionError),
        (lambda: data.RandomSampler(ROWS, 5), TypeError),
        (lambda: data.ConcatDataset([data.IterableDataset()]), AssertionError),
    ],
)
def test_bad_arguments(call, error):
    with pytest.raises(error, match=r"^\w+: "):
        call()


def test_a_tensor_dataset_refuses_arrays():
    with pytest.raises(TypeError, match="not ndarray"):
        data.TensorDataset(np.zeros((3, 2)))


def test_without_workers_multiprocessing_is_not_imported():
    run_python("""
        import sys, varlib
        from varlib.utils.data import DataLoader, get_worker_info
        assert len(list(DataLoader(range(4), shuffle=True, worker_init_fn=sys.exit))) == 4
        assert get_worker_info() is None and not {"multiprocessing", "numpy"} & set(sys.modules)
    """)


def test_attributes_either_take_effect_or_cannot_be_set():
    loader = DataLoader(range(4), 2)
    for name in "dataset", "batch_size", "sampler", "batch_sampler", "drop_last":
        with pytest.raises(ValueError, match=f"{name} cannot be set"):
            setattr(loader, name, getattr(loader, name))
    loader.collate_fn, loader.batch_sampler.batch_size = sum, 3
    assert (list(loader), len(iter(loader))) == ([3, 3], 2)


def test_overrides_of_datasets_are_used(monkeypatch):
    class Batched(data.TensorDataset):
        def __getitems__(self, indices):
            return [index + 10 for index in indices]

    class Negated(data.Subset):
        def __getitem__(self, index):
            return -super().__getitem__(index)

    def first_batch(dataset):
        return next(iter(DataLoader(dataset, 2))).tolist()

    assert first_batch(data.Subset(data.Subset(Batched(*ROWS.tensors), [5, 6]), [1, 0])) == [16, 15]
    assert first_batch(data.Subset(Negated(range(9), [5, 6]), [1, 0])) == [-6, -5]
    monkeypatch.setattr(data.TensorDataset, "__getitem__", lambda self, index: 2 * index)
    assert first_batch(ROWS) == [0, 2]


def test_an_epoch_goes_on_after_a_sample_has_raised():
    class Reciprocals(data.IterableDataset):
        def __iter__(self):
            return map((1.0).__truediv__, [1, 0, 2])

    batches = iter(DataLoader(Reciprocals() + Reciprocals()))
    assert next(batches).item() == 1
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert [batch.item() for batch in itertools.islice(batches, 2)] == [0.5, 1]


def test_collating_keeps_the_types_of_containers():
    class Rows(np.ndarray):
        pass

    sample = collections.UserDict(
        a=collections.deque([1], 5), b=types.MappingProxyType({"c": np.ones(2).view(Rows)})
    )
    for made in data.default_collate([sample]), data.default_convert(sample):
        kinds = type(made), type(made["b"]), type(made["b"]["c"]), made["a"].maxlen
        assert kinds == (collections.UserDict, types.MappingProxyType, varlib.Variable, 5)


def test_pinning_reaches_into_containers_and_asks_objects(gpu):
    class Own(dict):
        def pin_memory(self):
            return "asked"

    sample = (collections.UserDict(x=varlib.ones(1)), Own(), "text")
    (batch,) = DataLoader([sample], None, collate_fn=tuple, pin_memory=True)
    assert (batch[0]["x"].is_pinned(), batch[1:]) == (True, ("asked", "text"))


def test_likely_mistakes_warn(monkeypatch):
    class Longer(data.IterableDataset):
        def __iter__(self):
            return iter(range(3))

        def __len__(self):
            return 2

    longer = DataLoader(Longer())
    monkeypatch.setattr(varlib.cuda, "is_available", lambda: False)
    for mistake, text in [
        (lambda: len(longer) and list(longer), "more than its length of 2"),
        (lambda: data.random_split(ROWS, [0.99, 0.01]), "part 1 gets no samples"),
        (lambda: DataLoader(ROWS, num_workers=10**6), "will share"),
        (lambda: iter(DataLoader(ROWS, pin_memory=True)), "without CUDA"),
    ]:
        with pytest.warns(UserWarning, match=text) as caught:
            mistake()
        assert [warning.filename for warning in caught] == [__file__]


def test_a_subclass_can_replace_its_batch_sampler_as_in_pytorch():
    loader = DataLoader(ROWS, 2)
    loader._DataLoader__initialized = False
    loader.batch_sampler = [[3, 1]]
    loader._DataLoader__initialized = True
    assert labels(loader) == [[3, 1]]
    with pytest.raises(ValueError, match="after construction"):
        loader.batch_sampler = []


def test_overrides_of_a_loader_are_used_or_refused():
    class Chosen(DataLoader):
        _index_sampler = property(lambda self: [[3, 1]])

    assert labels(Chosen(ROWS)) == [[3, 1]]
    with pytest.raises(NotImplementedError, match="_get_iterator"):
        type("Custom", (DataLoader,), {"_get_iterator": lambda self: iter([])})


def test_a_stack_of_datasets_gives_tuples_or_dicts():
    stack = varlib.utils.data.StackDataset
    assert (stack([1, 2], "ab")[1], len(stack([1, 2]))) == ((2, "b"), 2)
    (batch,) = DataLoader(stack(x=[1, 2], y="ab"), batch_size=2)
    assert (batch["x"].tolist(), batch["y"]) == ([1, 2], ["a", "b"])
    for make in (stack, lambda: stack([1], [1, 2]), lambda: stack([1], x=[1])):
        with pytest.raises(ValueError, match="StackDataset"):
            make()


@pytest.mark.parametrize(("drop_last", "expected"), [(False, [1, 4, 0]), (True, [1, 4])])
def test_the_shares_of_processes_are_equal(drop_last, expected):
    share = varlib.utils.data.DistributedSampler(range(7), 3, 1, shuffle=False, drop_last=drop_last)
    assert list(share) == expected and len(share) == len(expected)


def test_processes_shuffle_alike_and_anew_for_each_epoch():
    first, second = (varlib.utils.data.DistributedSampler(range(20), 2, rank) for rank in (0, 1))
    before = list(first)
    assert sorted([*before, *second]) == list(range(20))
    first.set_epoch(1)
    assert list(first) != before
