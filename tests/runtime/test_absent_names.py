"""A name that varlib lacks says where to read about that."""

import importlib

import pytest

import varlib


@pytest.mark.parametrize(
    ("name", "reason"),
    [("uint16", "only unsigned"), ("export", "no graphs"), ("no_such_name", "no attribute")],
)
def test_the_error_gives_a_reason_and_points_to_the_manual(name, reason):
    with pytest.raises(AttributeError, match=rf"{reason}.*docs/pytorch\.md"):
        getattr(varlib, name)
    assert not hasattr(varlib, name)


@pytest.mark.parametrize("path", ["nn", "nn.functional", "linalg", "optim", "special"])
def test_submodules_point_to_the_manual_too(path):
    module = importlib.import_module(f"varlib.{path}")
    with pytest.raises(AttributeError, match=rf"'varlib\.{path}'.*'nothing'.*docs/pytorch\.md"):
        _ = module.nothing


def test_a_module_attribute_follows_assignment_and_deletion(monkeypatch):
    for value in ([1], [2]):
        monkeypatch.setattr(varlib, "pi", value)
        assert varlib.pi is value and varlib.pi is value
    monkeypatch.delattr(varlib, "pi")
    assert not hasattr(varlib, "pi")


def test_cloudpickle_takes_a_function_that_refers_to_the_module():
    cloudpickle = pytest.importorskip("cloudpickle")
    function = cloudpickle.loads(cloudpickle.dumps(lambda: varlib.ones(2).tolist()))
    assert function() == [1, 1]
