"""Lazy copies, the write gate, and resizing."""

import copy
import gc
import mmap
import operator
import pathlib
import pickle
import threading

import numpy as np
import pytest

import varlib
from varlib import memory

LARGE = 1 << 13  # 64 KiB of float64, from which a clone is always lazy


def ramp(length=LARGE):
    return varlib.arange(length, dtype=varlib.float64)


def allocations():
    return memory.stats()["allocation.all.allocated"]


def test_a_storage_that_was_never_shared_keeps_its_address():
    x = ramp()
    address = x.const_data_ptr()
    assert not x.is_cow()
    assert x.add_(1).data_ptr() == address


def test_the_writer_gets_a_copy_and_the_rest_keep_the_original():
    x = ramp()
    address = x.const_data_ptr()
    y, z = x.clone(), x.clone()
    assert all(v.is_cow() and v.const_data_ptr() == address for v in (x, y, z))
    x[0] = -1
    assert not x.is_cow()
    assert x.const_data_ptr() != address
    assert all(v.is_cow() and v.const_data_ptr() == address for v in (y, z))
    assert (x[0].item(), x[1].item(), y[0].item()) == (-1, 1, 0)


def test_the_last_holder_takes_the_block_over():
    x = ramp()
    address, y = x.const_data_ptr(), x.clone()
    del x
    before = allocations()
    assert y.is_cow()
    assert y.data_ptr() == address
    assert not y.is_cow()
    assert allocations() == before


def test_views_follow_their_storage_through_a_copy():
    x = ramp()
    view, twin = x[10:20], x.clone()
    x.neg_()
    view[0] = 5
    assert (view[1].item(), x[10].item(), twin[10].item()) == (-11, 5, 10)


@pytest.mark.parametrize("duplicate", [varlib.clone, copy.deepcopy])
def test_fifty_copies_cost_one_buffer_even_when_read(duplicate):
    gc.collect()
    x = ramp(200 * 200).view(200, 200)
    before = memory.allocated()
    copies = [duplicate(x) for _ in range(50)]
    reads = [varlib.sum, repr, varlib.exp, operator.itemgetter(3), varlib.Variable.tolist]
    for read, each in zip([*reads, lambda v: v @ v, lambda v: v.T + v], copies, strict=False):
        read(each)
    assert memory.allocated() == before
    assert all(each.is_cow() for each in copies)


def test_when_a_clone_is_lazy():
    x = ramp(2 * LARGE).view(4, -1)
    assert x.clone().is_cow()
    assert x.T.clone().is_cow()
    assert x.T.clone().stride() == x.T.stride()
    assert not x[1:].clone().is_cow()
    assert not x.view(-1)[:1].expand(2 * LARGE).clone().is_cow()
    assert not ramp(4).clone().is_cow()


def test_lazy_clone_shares_any_view_at_any_size():
    x = ramp(6).requires_grad_()
    y = x[1::2]._lazy_clone()
    assert y.const_data_ptr() == x.const_data_ptr() + 8
    y.mul_(2).sum().backward()
    assert (y.tolist(), x.tolist()) == ([2, 6, 10], [0, 1, 2, 3, 4, 5])
    assert x.grad.tolist() == [0, 2, 0, 2, 0, 2]


WRITES = {
    "add_": lambda v: v.add_(1),
    "data": lambda v: v.data.fill_(7),
    "part": lambda v: v.detach()[1:].zero_(),
    "transposed": lambda v: v.view(2, -1).t().neg_(),
    "setitem": lambda v: v.__setitem__(3, 0.5),
    "copy_": lambda v: v.copy_(varlib.ones(len(v))),
    "copy_ from itself": lambda v: v.view(2, -1).copy_(v.view(-1, 2).t()),
    "out": lambda v: varlib.mul(v, 3, out=v),
    "recorded": lambda v: v.mul_(varlib.full((), 2.0, requires_grad=True)),
    "numpy": lambda v: v.numpy().fill(9),
    "buffer": lambda v: memoryview(v).__setitem__(1, 4.0),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("side", [0, 1])
def test_every_write_acts_as_on_an_eager_copy(write, side):
    pair, eager = [ramp()], ramp()
    pair.append(pair[0].clone())
    write(pair[side])
    write(eager)
    assert varlib.equal(pair[side], eager)
    assert not varlib.equal(eager, ramp())
    assert varlib.equal(pair[1 - side], ramp())


def test_one_clone_can_be_an_operand_of_a_write_to_the_other():
    x = ramp(128 * 128).view(128, 128)
    expected = x + x.T
    assert varlib.equal(x.add_(x.clone().T), expected)


def test_accumulating_a_gradient_leaves_its_clone_alone():
    w = ramp().requires_grad_()
    w.sum().backward()
    first = w.grad.clone()
    w.sum().backward()
    assert (first.max().item(), w.grad.min().item()) == (1, 2)


def test_clones_are_eager_while_an_export_may_be_alive():
    x = ramp()
    array = x.numpy()
    assert not x.clone().is_cow()
    assert not x._lazy_clone().is_cow()
    del array
    assert x.clone().is_cow()
    x.data_ptr()
    assert not x.clone().is_cow()
    assert not varlib.from_numpy(np.ones(LARGE)).clone().is_cow()


@pytest.mark.parametrize(
    ("write", "copies"),
    [
        (lambda v: v.zero_(), False),
        (lambda v: v.fill_(3), False),
        (lambda v: v.view(2, -1).T.copy_(varlib.ones(2)), False),
        (lambda v: v[1:].zero_(), True),
    ],
)
def test_only_a_partial_write_reads_the_old_contents(write, copies):
    # Reading a mapped file leaves a trace that a skipped copy does not: resident pages.
    length = 1 << 21
    with mmap.mmap(-1, 8 * length, prot=mmap.PROT_READ) as pages:
        x = varlib.from_numpy(np.frombuffer(pages))
        before = shared_resident_bytes()
        kept = np.frombuffer(pages)
        write(x)
        assert (shared_resident_bytes() - before > 4 * length) == copies
        del x, kept


def shared_resident_bytes():
    statm = pathlib.Path("/proc/self/statm")
    if not statm.exists():
        pytest.skip("needs /proc")
    return int(statm.read_text().split()[2]) * mmap.PAGESIZE


def test_threads_write_their_own_clones_at_once():
    workers, rounds, right = 4, 30, []
    gate, clones = threading.Barrier(workers + 1), {}

    def work(k):
        for _ in range(rounds):
            gate.wait(30)
            mine = clones.pop(k)
            right.append(varlib.equal(mine.add_(k), ramp(100_000) + k))
            del mine
            gate.wait(30)

    threads = [threading.Thread(target=work, args=(k,)) for k in range(1, workers + 1)]
    for thread in threads:
        thread.start()
    for _ in range(rounds):
        source = ramp(100_000)
        clones.update({k: source.clone() for k in range(1, workers + 1)})
        del source  # so that one of the writers is the last holder
        gate.wait(30)
        gate.wait(30)
    for thread in threads:
        thread.join()
    assert right == [True] * (workers * rounds)


def test_threads_write_to_parts_of_one_clone_at_once():
    source = varlib.zeros(4, 100_000)
    for _ in range(20):
        clone = source.clone()
        threads = [threading.Thread(target=clone[k].add_, args=(k + 1,)) for k in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert clone.mean(1).tolist() == [1, 2, 3, 4]
    assert not source.any()


# Storage and resizing.


def test_storage_objects():
    x = ramp(4)
    storage = x.untyped_storage()
    assert storage is x[1:].untyped_storage()
    assert (storage.nbytes(), len(storage), storage.device) == (32, 32, x.device)
    assert repr(storage) == "varlib.Storage(32, device='cpu')"
    clone = storage.clone()
    assert storage.is_cow()
    assert clone.const_data_ptr() == storage.const_data_ptr() == x.const_data_ptr()
    assert clone.data_ptr() != storage.const_data_ptr()
    with pytest.raises(RuntimeError, match="Storage: a storage cannot have -1 bytes"):
        varlib.Storage(-1)


def test_resizing_shared_storage_allocates_once():
    x = ramp()
    y, before = x.clone(), allocations()
    y.resize_(2, LARGE)
    assert allocations() == before + 1
    assert not y.is_cow()
    assert varlib.equal(y[0], x)
    assert x.untyped_storage().nbytes() == 8 * LARGE


def test_resize_keeps_the_storage_when_it_fits():
    x = ramp(6)
    address, view = x.const_data_ptr(), x[4:]
    assert x.resize_(2, 2).tolist() == [[0, 1], [2, 3]]
    assert (x.const_data_ptr(), x.untyped_storage().nbytes()) == (address, 48)
    x.resize_(100)[5] = -1
    assert view.tolist() == [4, -1]


@pytest.mark.parametrize(
    "use",
    [
        varlib.sum,
        varlib.clone,
        repr,
        copy.deepcopy,
        pickle.dumps,
        np.asarray,
        list,
        lambda v: v + 1,
        lambda v: v[0],
        lambda v: v.zero_(),
        lambda v: v.tolist(),
        lambda v: varlib.stack([v]),
        lambda v: varlib.tensor(v),
        lambda v: v.data * 2,
    ],
)
def test_using_a_variable_beyond_its_shrunk_storage_raises(use):
    x = ramp(6)
    head = x[:2]
    x.untyped_storage().resize_(16)
    with pytest.raises(RuntimeError, match="resized to 16"):
        use(x)
    assert head.tolist() == [0, 1]
    x.untyped_storage().resize_(48)
    assert x.fill_(1).sum().item() == 6


def test_backward_notices_a_shrunk_saved_value():
    w, x = ramp(4).requires_grad_(), ramp(4)
    loss = (w * x).sum()
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="resized to 0"):
        loss.backward()


def test_storage_that_others_can_reach_refuses_to_move():
    x = ramp(4)
    array = x.numpy()
    for resize in (lambda: x.resize_(100), lambda: x.untyped_storage().resize_(8)):
        with pytest.raises(RuntimeError, match=r"resize_: .* still uses it"):
            resize()
    assert x.tolist() == array.tolist() == [0, 1, 2, 3]
    with pytest.raises(RuntimeError, match="borrowed"):
        varlib.from_numpy(array).resize_(100)
    del array
    assert x.resize_(100).shape == (100,)


def test_bad_resizes_change_nothing():
    x = ramp(4)
    for size in [(-1,), (1 << 62, 4), (1 << 57,)]:
        with pytest.raises(RuntimeError, match="resize_: "):
            x.resize_(size)
    with pytest.raises(RuntimeError, match="requires grad"):
        x.requires_grad_().resize_(2)
    assert (x.tolist(), x._version) == ([0, 1, 2, 3], 0)


def test_an_offset_that_wrapped_around_cannot_be_given_elements():
    x = varlib.empty(0, dtype=varlib.uint8)
    for size in (2**63 - 1, 2**63 - 100):
        x = x.view(0, size)[:, size:]
    with pytest.raises(RuntimeError, match="overflows"):
        x.resize_(200)


def test_matmul_with_a_number_reports_a_shrunken_storage():
    x = varlib.ones(4)
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage was resized"):
        x.__rmatmul__(2)
