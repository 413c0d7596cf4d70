"""PyTorch does what tests/nn/override_cases.py expects of varlib."""

import pytest
import torch
from nn import override_cases


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", override_cases.CASES)
def test_override(case):
    case(torch)


@pytest.mark.parametrize("text", override_cases.MISTAKES)
def test_mistake(text):
    with pytest.warns(UserWarning):
        override_cases.MISTAKES[text](torch)
