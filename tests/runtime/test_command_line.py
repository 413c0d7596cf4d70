"""`python -m varlib`."""

import re
import sys

import pytest
from support import run_python

import varlib
from varlib import _demo as program


def run(*arguments, first="", **env):
    code = f"""
        import runpy, sys
        {first}
        sys.argv[1:] = {list(arguments)}
        runpy.run_module("varlib", run_name="__main__")
    """
    return run_python(code, **env)


def facts(output):
    return {line[:9].strip(): line[10:] for line in output.splitlines()}


def test_the_demo_finds_the_true_parameters_and_learns():
    output = run()
    rows = re.findall(r"(\S+) \+- (\S+) +\(true value (\S+)\)", output)
    assert len(rows) == 3
    for value, error, truth in (map(float, row) for row in rows):
        assert abs(value - truth) < 4 * error < 0.1
    assert float(re.search(r"(\S+)% of", output)[1]) > 95
    assert len(re.findall(r" \d+ ns ", output)) == 2


def test_the_demo_fails_when_a_result_is_wrong(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["varlib"])
    monkeypatch.setattr(varlib.optim.LBFGS, "step", lambda self, closure: None)
    assert "faulty" in program.main()


def test_version():
    assert run("--version") == f"varlib {varlib.__version__}\n"


def test_info_follows_the_settings_and_tells_why_cuda_is_missing():
    hide = "sys.modules['cuda'] = None"
    shown = facts(run("--info", first=hide, VARLIB_CPU="portable", VARLIB_NUM_THREADS="3"))
    assert shown["varlib"].startswith(varlib.__version__)
    assert shown["CPU path"].startswith("portable (of portable")
    assert shown["Threads"] == "3"
    assert shown["CUDA"].startswith("not available: the cuda-python package is missing")


@pytest.mark.usefixtures("nvrtc")
def test_info_names_the_devices(capsys):
    program.describe_installation()
    status = facts(capsys.readouterr().out)["CUDA"]
    assert status.startswith(varlib.cuda.get_device_name(0))
    assert re.search(r"; NVRTC \d+\.\d+$", status)
