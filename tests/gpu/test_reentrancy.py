"""Python code that runs after an op on a device has taken its pointers, as another thread's may."""

import textwrap

import pytest
from support import run_python

pytestmark = pytest.mark.usefixtures("nvrtc")

PRELUDE = """
import varlib
from varlib.cuda import _compiler, _driver

def before_next_build(meddle):
    def build(*arguments, original=_compiler.build):
        _compiler.build = original
        meddle()
        return original(*arguments)
    _compiler.build = build

varlib.cuda.set_allocator("uncached")
kept = []
"""


def output_of(code):
    return run_python(PRELUDE + textwrap.dedent(code)).strip()


def test_a_clone_made_while_a_kernel_is_built_does_not_see_its_write():
    code = """
        x = varlib.ones(2).cuda()
        before_next_build(lambda: kept.append(x._lazy_clone()))
        print(x.add_(1).tolist(), kept[0].tolist())
    """
    assert output_of(code) == "[2.0, 2.0] [1.0, 1.0]"


def test_shared_bytes_that_are_left_while_a_kernel_is_built_last_until_it_is_queued():
    code = """
        def meddle():
            y[2:] = 5
            x.zero_()
        x = varlib.ones(4).cuda()
        y = x._lazy_clone()
        before_next_build(meddle)
        print((y[:2] + 1).tolist(), y.tolist())
        del x, y
        print(varlib.cuda.memory_allocated())
    """
    assert output_of(code) == "[2.0, 2.0] [1.0, 1.0, 5.0, 5.0]\n0"


def test_shared_bytes_that_are_left_while_scratch_memory_is_obtained_last_too():
    code = """
        def meddle():
            y[-1] = 5
            kept.clear()
        def allocate(*arguments, original=_driver.allocate):
            if turns and not turns.pop():
                meddle()
            return original(*arguments)
        turns, _driver.allocate = [], allocate
        kept.append(varlib.ones(20001).cuda())
        y = kept[0]._lazy_clone()
        turns += [False, True]  # the result comes first
        print(y[:-1].sum().item(), y[-1].item())
    """
    assert output_of(code) == "20000.0 5.0"


def test_the_cpus_end_of_a_copy_is_kept_while_its_kernel_is_built():
    code = """
        def meddle():
            kept.append(target._lazy_clone())
            target.zero_()
        x, target = varlib.ones(20, 11).cuda(), varlib.zeros(20, 3)
        before_next_build(meddle)
        print(target.copy_(x[:, ::5]).sum().item(), kept[0].sum().item())
    """
    assert output_of(code) == "60.0 0.0"
