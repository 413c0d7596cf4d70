"""No override, attribute or argument of a module or an optimizer is passed over."""

import sys

import pytest

import varlib
from nn import override_cases
from varlib import nn


@pytest.mark.parametrize("case", override_cases.CASES)
def test_override(case):
    case(varlib)


@pytest.mark.parametrize("text", override_cases.MISTAKES)
def test_a_likely_mistake_warns_at_the_users_line(text):
    with pytest.warns(UserWarning, match=text) as caught:
        override_cases.MISTAKES[text](varlib)
    assert [warning.filename for warning in caught] == [override_cases.__file__]


@pytest.mark.parametrize(
    ("base", "part", "caller"),
    [
        (nn.LSTM, "permute_hidden", "forward"),
        (varlib.optim.Adam, "_init_group", "step"),
        (varlib.optim.LBFGS, "_gather_flat_grad", "step"),
    ],
)
def test_an_override_that_would_never_be_called_is_refused(base, part, caller):
    with pytest.raises(NotImplementedError, match=f"{caller} does not call {part}"):
        type("Subclass", (base,), {part: lambda self: None})
    type("Subclass", (base,), {part: lambda self: None, caller: lambda self: None})


def test_an_embedding_made_sparse_later_is_refused():
    layer = nn.Embedding(2, 2)
    layer.sparse = True
    with pytest.raises(NotImplementedError):
        layer(varlib.tensor([0]))


def test_assigning_leaves_the_state_dict_as_it_was():
    source, target = nn.Linear(1, 1), nn.Linear(1, 1)
    state, bias = source.state_dict(), target.bias
    nn.Linear(1, 1).load_state_dict(state, assign=True)
    target.load_state_dict(state)
    assert target.bias is bias and state._metadata == {"": {"version": 1}}


def test_a_refused_member_leaves_the_attribute_of_its_name():
    module = nn.Module()
    vars(module)["a.b"] = 1
    with pytest.raises(KeyError):
        setattr(module, "a.b", nn.Tanh())
    assert getattr(module, "a.b") == 1


def test_a_plain_module_runs_no_python_for_a_lookup():
    layer, calls = nn.Linear(1, 1), []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        found = hasattr(layer, "weight"), hasattr(layer, "absent")
    finally:
        sys.setprofile(None)
    assert (found, calls) == ((True, False), [])


def test_a_module_can_take_a_class_whose_first_base_is_a_mixin():
    class Doubling:
        def forward(self, x):
            return 2 * x

    layer = nn.Identity()
    layer.__class__ = type("Layer", (Doubling, nn.Identity), {})
    assert layer(3) == 6
