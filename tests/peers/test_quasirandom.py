"""SobolEngine gives PyTorch's points."""

import pytest
import torch

import varlib

pytest.importorskip("scipy")


@pytest.mark.parametrize("options", [(1,), (7,), (21201,), (5, True, 3), (40, True, 0), (3, True)])
def test_points(options):
    results = []
    for lib in varlib, torch:
        lib.manual_seed(1)
        engine = lib.quasirandom.SobolEngine(*options)
        draws = [
            engine.draw_base2(2, dtype=lib.float64),
            engine.draw(),
            engine.fast_forward(9).draw(3),
        ]
        draws += [engine.reset().draw(2, out=lib.empty(0)), engine.sobolstate, lib.rand(1)]
        results.append([repr(engine), *(draw.tolist() for draw in draws)])
    assert results[0] == results[1]
