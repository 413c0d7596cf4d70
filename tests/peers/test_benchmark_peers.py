"""The benchmarks' forms for other libraries run, and agree with varlib's."""

from xml.etree import ElementTree

import pytest
from project.test_benchmarks import markdown_tables


def test_pytorch_runs_every_case_and_the_sweep_is_drawn(tmp_path):
    plot = tmp_path / "ratio.svg"
    groups = ["overhead", "program", "transforms", "large", "sweep"]
    tables = markdown_tables(*groups, "--peers", "torch", "--threads", "1", "--plot", str(plot))
    for title in ("Per call, tiny tensors", "Whole programs", "Transforms", "Large tensors"):
        assert all(ratio for name, _, ratio in tables[title] if not name.startswith("**"))
    labels = {element.text for element in ElementTree.parse(plot).iter()}
    assert {"1x", *tables["The ratio to PyTorch by size"][0][1:]} <= labels


@pytest.mark.parametrize("peer", ["autograd", "jax"])
def test_an_optional_peer_runs_every_program(peer):
    pytest.importorskip(peer)
    _, *programs, _ = markdown_tables("program", "--peers", peer)["Whole programs"]
    assert programs and all(all(row) for row in programs)


def test_jax_runs_every_transform():
    pytest.importorskip("jax")
    _, *programs, _ = markdown_tables("transforms", "--peers", "jax")["Transforms"]
    assert len(programs) == 4 and all(all(row) for row in programs)
