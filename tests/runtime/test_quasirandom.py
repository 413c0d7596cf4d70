"""SobolEngine. tests/peers compares its points with PyTorch's."""

import importlib.util

import pytest
from support import run_python

import varlib
from varlib.quasirandom import SobolEngine

needs_scipy = pytest.mark.skipif(not importlib.util.find_spec("scipy"), reason="needs SciPy")


@needs_scipy
@pytest.mark.parametrize("scramble", [False, True])
def test_each_dimension_has_one_point_in_each_interval(scramble):
    points = SobolEngine(9, scramble, seed=2).draw_base2(5, dtype=varlib.float64)
    assert (points * 32).long().T.sort().values.tolist() == [list(range(32))] * 9


@needs_scipy
def test_a_bad_count_leaves_the_position():
    engine = SobolEngine(2).fast_forward(3)
    for call in (lambda: engine.draw(-1), lambda: engine.draw(2**30), lambda: engine.draw_base2(1)):
        with pytest.raises((RuntimeError, ValueError), match="SobolEngine"):
            call()
    assert engine.draw().tolist() == [[0.25, 0.75]]


def test_the_error_without_scipy_names_it():
    run_python("""
        import sys, varlib
        sys.modules["scipy"] = None
        try:
            varlib.quasirandom.SobolEngine(2)
        except ImportError as error:
            sys.exit("pip install scipy" not in str(error))
        sys.exit(1)
    """)
