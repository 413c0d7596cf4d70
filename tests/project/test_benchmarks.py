"""The benchmarks run, and report truthfully. Nothing here depends on how long anything takes."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"


def run_benchmarks(*arguments):
    command = [sys.executable, str(BENCHMARKS / "run.py"), "--quick", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def markdown_tables(*arguments):
    """The printed tables by title, each a list of rows of cells, with its header first."""
    result = run_benchmarks("--markdown", *arguments)
    assert result.returncode == 0, result.stderr
    tables = {}
    for section in result.stdout.split("\n## ")[1:]:
        title, *lines = section.splitlines()
        rows = [line[2:-2].split(" | ") for line in lines if line.startswith("| ")]
        assert len(rows) > 1 and len({len(row) for row in rows}) == 1, section
        tables[title] = rows
    return tables


@pytest.fixture
def load(monkeypatch):
    """Imports a module of the benchmarks, whose plain names must not outlive the test."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    yield importlib.import_module
    names = {path.stem for path in BENCHMARKS.iterdir()}
    for name in [name for name in sys.modules if name.partition(".")[0] in names]:
        del sys.modules[name]


def test_every_group_that_needs_only_numpy_runs():
    groups = ["overhead", "program", "large", "copies", "ablation", "footprint", "graphs"]
    tables = markdown_tables(*groups, "scaling", "transforms", "--peers", "numpy", "--threads", "2")
    assert len(tables) == 12 and list(tables)[-1] == "Where a peer wins"
    assert tables["Per call, tiny tensors"][0] == ["", "varlib", "vs NumPy"]
    assert tables["Compiled"][0] == ["", "varlib.compile", "vs eager", "varlib.compile set-up"]
    assert tables["Large tensors"][0] == ["", "varlib, 2 threads", "vs NumPy"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tiny"], "unknown group 'tiny'"),
        (["--threads", "1,0"], "positive counts"),
        (["--peers", "mlx"], "unknown peer 'mlx'"),
        (["overhead", "--plot", "ratio.svg"], "--plot needs"),
    ],
)
def test_bad_options_are_refused(load, monkeypatch, capsys, arguments, message):
    monkeypatch.setattr(sys, "argv", ["run.py", *arguments])
    with pytest.raises(SystemExit):
        load("run").main()
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("wrong", ["a * 1.001", "a * lib.nan", "a * lib.inf", "a[:1]", "(a, a)"])
def test_a_peer_that_disagrees_stops_the_run(load, wrong):
    race, case = load("race"), load("cases").op("copy", "a = data(4)", "a.clone()", wrong)
    with pytest.raises(SystemExit, match="copy: varlib and NumPy disagree"):
        race.measure(case, race.Plan(["NumPy"], quick=True), threaded=False)


def test_the_wins_are_the_faster_peers_by_margin(load):
    result = load("race").Result
    results = [
        result("add", {"varlib": 2.0, "PyTorch": 9.0, "NumPy": 1.0}),
        result("fit", {"varlib": 4.0, "JAX jit": 1.0}, {"JAX jit": 10.0}),
        result("filter", {"varlib": 4.0, "varlib.compile": 0.5, "JAX jit": 1.0}),
    ]
    assert load("comparisons").wins_table(results).rows == [
        ["fit", "JAX jit", "4.0 s", "1.0 s", "4.00", "4"],
        ["add", "NumPy", "2.0 s", "1.0 s", "2.00", ""],
    ]


def test_the_curve_fit_reaches_the_certified_values(load):
    estimate = load("programs.curve_fit").for_torch(load("varlib"), 30)()
    certified = [699.64151270, 5.2771253025, 0.75962938329, 1.2792483859]
    np.testing.assert_allclose(estimate.tolist(), certified, rtol=1e-6)
