"""Random programs do the same with and without compile.

VARLIB_TEST_PROGRAMS=100000 runs that many, and VARLIB_TEST_PROGRAMS=700:701 those seeds. A failure
shows a shrunk program, in the words of tests/programs/vocabulary.py.
"""

import collections
import os

import pytest

import varlib

from .random_programs import random_program, run, shrink

pytestmark = pytest.mark.filterwarnings("ignore")

SEEDS = range(*map(int, os.environ.get("VARLIB_TEST_PROGRAMS", "200").split(":")))
TIERS = ["tape", "native"]


@pytest.mark.parametrize("tier", TIERS)
def test_programs_agree(tier, monkeypatch):
    monkeypatch.setenv("VARLIB_COMPILE", tier)
    tally = collections.Counter()
    for seed in SEEDS:
        if TIERS[seed % 2] == tier and (found := run(random_program(seed), tally)):
            pytest.fail("seed {}: {}\n{}".format(seed, *shrink(*found)), pytrace=False)
    print(*(f"{count:9} {what}" for what, count in tally.most_common()), sep="\n")
    assert len(SEEDS) < 100 or tally["replays"] > 0.35 * tally["calls"]


def test_a_stale_global_is_found_and_shrunk(monkeypatch):
    monkeypatch.setattr(varlib, "compile", lambda f: varlib.compiler.compile(frozen(f)))

    def frozen(function):
        """It goes on seeing the first value of a global."""
        return lambda *args: function.__globals__.update(shift=0) or function(*args)

    program = random_program(0)
    program.body[:], program.results[:] = ["v99 = v1 + shift"], ["v99"]
    program.disturbances[-1].append("set_global('shift', 1)")
    difference, shrunk = shrink(*run(program))
    assert difference.startswith("values: v99") and shrunk.after == []
