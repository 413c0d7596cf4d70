"""The dropouts of varlib's top level, whose flag is named ``train``."""

from varlib._varext import Variable
from varlib.nn import functional


def dropout(input: Variable, p: float, train: bool) -> Variable:
    """As the function of this name in nn.functional."""
    return functional.dropout(input, p, train)


def alpha_dropout(input: Variable, p: float, train: bool) -> Variable:
    """As the function of this name in nn.functional."""
    return functional.alpha_dropout(input, p, train)


def feature_alpha_dropout(input: Variable, p: float, train: bool) -> Variable:
    """As the function of this name in nn.functional."""
    return functional.feature_alpha_dropout(input, p, train)
