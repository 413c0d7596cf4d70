"""Subclasses, attributes and weak references."""

import copy
import gc
import sys
import weakref

import pytest
from support import not_free_threaded, run_python

import varlib
from variable.helpers import constant
from varlib import Variable


class Plain(Variable):
    pass


class ByNew(Variable):
    def __new__(cls, unit, values):
        self = super().__new__(cls, values, requires_grad=True)
        self.unit = unit
        return self


class ByInit(Variable):
    def __init__(self, unit, values):
        super().__init__(values, requires_grad=True)
        self.unit = unit


class ByBoth(Variable):
    def __new__(cls, unit, values):
        return super().__new__(cls, values, requires_grad=True)

    def __init__(self, unit, values):
        super().__init__()
        self.unit = unit


class Slotted(ByInit):
    __slots__ = ("unit",)


STYLES = [ByNew, ByInit, ByBoth, Slotted]


@pytest.mark.parametrize("style", STYLES)
def test_a_subclass_is_a_working_leaf(style):
    x = style("metre", [1.0, 2.0])
    (x * x).sum().backward()
    assert (type(x), x.unit, x.tolist(), x.grad.tolist()) == (style, "metre", [1, 2], [2, 4])


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_keep_the_subclass(style, duplicate):
    x = duplicate(style("metre", [1.0, 2.0]))
    assert (type(x), x.unit, x.tolist(), x.requires_grad) == (style, "metre", [1, 2], True)


@pytest.mark.parametrize("style", STYLES)
def test_bad_data_raises_in_every_style(style):
    with pytest.raises(TypeError, match="NoneType"):
        style("metre", None)


@pytest.mark.parametrize("style", STYLES)
@not_free_threaded
def test_instances_in_cycles_are_collected_and_release_their_type(style):
    gc.collect()
    before = sys.getrefcount(style)
    x = style("metre", [1.0])
    x.unit = x * x
    del x
    gc.collect()
    after = sys.getrefcount(style)
    assert after == before


def test_a_plain_subclass_takes_the_usual_arguments():
    source = constant([1.0])
    x = Plain(source, volatile=True)
    source.add_(1)
    assert (x.tolist(), x.volatile, Plain(2, 3).shape, Plain().shape) == ([2], True, (2, 3), (0,))
    x.__init__([5.0])
    assert (x.tolist(), x.volatile) == ([5], False)


def test_init_after_a_bare_new_takes_effect():
    x = Plain.__new__(Plain)
    x.__init__([2.0])
    assert x.tolist() == [2]


def test_the_class_of_an_instance_cannot_smuggle_it_into_the_pool():
    with pytest.raises(TypeError):
        Plain([1.0]).__class__ = Variable


def test_an_overridden_operator_wins():
    class Absorbing(Variable):
        def __radd__(self, other):
            return "absorbed"

    assert varlib.ones(1) + Absorbing([1.0]) == "absorbed"
    assert (Absorbing([1.0]) + varlib.ones(1)).tolist() == [2]


@pytest.mark.parametrize("kind", [Variable, Plain])
def test_attributes_and_weak_references(kind):
    x, deaths = kind([1.0]), []
    x.label = "bias"
    assert vars(x) == {"label": "bias"}
    del x.label
    assert not hasattr(x, "label")
    watch = weakref.ref(x, deaths.append)
    assert watch() is x
    del x
    assert deaths == [watch] and watch() is None


def test_an_instance_revived_by_del_stays_whole():
    run_python("""
        import gc, varlib
        revived = []
        class Sticky(varlib.Variable):
            __torch_function__ = varlib.nn.Parameter.__torch_function__
            def __del__(self):
                revived.append(self)
        for in_cycle in (False, True):
            x = Sticky([1.0, 2.0], requires_grad=True)
            x.grad = varlib.ones(2)
            x.label = x * x if in_cycle else "kept"
            del x
            gc.collect()
            churn = [varlib.zeros(2) for _ in range(500)]
            x = revived.pop()
            (x.label if in_cycle else x * x).sum().backward()
            assert (x.tolist(), x.grad.tolist()) == ([1, 2], [3, 5])
            del x
            gc.collect()
            assert not revived
    """)


def test_out_is_not_filled_from_what_a_subclass_passes_off_as_a_result():
    class Odd(varlib.Variable):
        def __mul__(self, other):
            return 5

    with pytest.raises(TypeError, match="deg2rad: a result of type int"):
        varlib.deg2rad(Odd([1.0]), out=varlib.empty(0))
