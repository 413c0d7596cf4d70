"""The pool of Variable objects, and factories that build once."""

import gc
import os
import weakref

import pytest
from support import run_python
from variable.helpers import furnished, leaf

import varlib
from varlib.memory import empty_cache, object_pool, stats

needs_pool = pytest.mark.skipif(os.environ.get("VARLIB_OBJECT_POOL") == "0", reason="pool is off")


@pytest.fixture(autouse=True)
def empty_pool():
    """Garbage from other tests must not enter the pool during this one."""
    gc.disable()
    empty_cache()
    yield
    gc.enable()


@needs_pool
def test_the_pool_is_bounded_and_can_be_emptied():
    assert object_pool().keys() == {"size", "capacity", "hits", "misses"}
    capacity = object_pool()["capacity"]
    assert 0 < capacity <= 100_000
    crowd = [varlib.empty(0) for _ in range(capacity + 50)]
    assert object_pool()["size"] == 0
    del crowd
    assert object_pool()["size"] == capacity
    empty_cache()
    assert object_pool()["size"] == 0


@needs_pool
@pytest.mark.parametrize(
    "make",
    [varlib.Variable, lambda x: varlib.Variable.__new__(varlib.Variable), varlib.exp, varlib.t],
)
def test_a_miss_and_then_a_hit(make):
    x = varlib.ones(2)
    start = object_pool()
    addresses = {id(make(x)) for _ in range(2)}
    assert len(addresses) == 1
    end = object_pool()
    assert [end[key] - start[key] for key in ("misses", "hits", "size")] == [1, 1, 1]


def test_subclass_instances_stay_out():
    class Child(varlib.Variable):
        __slots__ = ()

    children = [Child([1.0]) for _ in range(20)]
    size = object_pool()["size"]
    del children
    assert object_pool()["size"] == size
    assert {type(x) for x in [varlib.ones(1) for _ in range(40)]} == {varlib.Variable}


@needs_pool
def test_nothing_is_carried_over():
    used = [furnished(), varlib.Variable([1.0], volatile=True), varlib.ones(1, 2, 1, 2, 1, 2).mT]
    used += (leaf([1.0, 2.0, 3.0]) * 2).unbind()
    assert used[-1].output_nr == 2
    addresses, references = {id(x) for x in used}, [weakref.ref(x) for x in used]
    del used
    fresh = [varlib.zeros(3) for _ in range(object_pool()["size"])]
    assert addresses <= {id(x) for x in fresh}
    assert all(reference() is None for reference in references)
    for x in fresh:
        assert x.grad is x.grad_fn is x.backward_hooks is x._base is None
        assert (x.requires_grad, x.volatile, x.output_nr, x._version) == (False, False, 0, 0)
        assert (vars(x), weakref.getweakrefcount(x), x.tolist()) == ({}, 0, [0, 0, 0])
        assert x.is_contiguous() and gc.is_tracked(x)


def test_the_pool_can_be_switched_off():
    code = """
        import varlib
        x = varlib.tensor([1.0, 2.0], requires_grad=True)
        for _ in range(3):
            (x * x).sum().backward()
        pool = varlib.memory.object_pool()
        print(x.grad.tolist(), pool["size"], pool["capacity"], pool["hits"])
    """
    assert run_python(code, VARLIB_OBJECT_POOL="0") == "[6.0, 12.0] 0 0 0\n"


def cost(factory, *args, **kwargs):
    """How many objects and allocations a call takes."""

    def counts():
        pool = object_pool()
        return pool["hits"] + pool["misses"], stats()["allocation.all.allocated"]

    before = counts()
    factory(*args, **kwargs)
    return tuple(now - then for now, then in zip(counts(), before, strict=True))


FACTORIES = {
    "empty": (2, 3),
    "zeros": (2, 3),
    "ones": (2, 3),
    "full": ((2, 3), 1.5),
    "eye": (3,),
    "arange": (6.0,),
    "linspace": (0, 1, 6),
    "rand": (2, 3),
    "randn": (2, 3),
    "tensor": ([[1.0, 2.0], [3.0, 4.0]],),
}


@pytest.mark.parametrize("name", FACTORIES)
@pytest.mark.parametrize("options", [{}, {"dtype": varlib.float64, "requires_grad": True}])
def test_factories_build_once(name, options):
    assert cost(getattr(varlib, name), *FACTORIES[name], **options) == (1, 1)


def test_no_elements_need_no_allocation():
    assert cost(varlib.empty, 0) == (1, 0)


def test_a_saved_number_keeps_its_value_while_others_are_used():
    x = varlib.ones((), dtype=varlib.float64, requires_grad=True)
    numbers = [*range(-300, 300), *(i / 8 for i in range(600)), 5e-324, -0.0]
    products = [x * number for number in numbers]
    assert [(x.detach() + number).item() for number in numbers] == [1 + n for n in numbers]
    assert [varlib.autograd.grad(y, x)[0].item() for y in products] == numbers
