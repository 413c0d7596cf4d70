"""Kullback-Leibler divergences, looked up by the types of the two distributions.

`_kl_rules.py` has the built-in rules.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from varlib import Tensor
from varlib._support.mistakes import warn
from varlib.distributions.distribution import Distribution

__all__ = ["kl_divergence", "register_kl"]
Rule = Callable[[Any, Any], Tensor]
R = TypeVar("R", bound=Rule)

_KL_REGISTRY: dict[tuple[type, type], Rule] = {}
_KL_MEMOIZE: dict[tuple[type, type], Rule] = {}  # a plain dict, which compile can guard


def register_kl(type_p: type, type_q: type) -> Callable[[R], R]:
    """A decorator that makes `kl_divergence` use a function for these types and their subclasses.

    The rule for the nearest base class of p wins, and among those the nearest for q.
    """
    for kind in (type_p, type_q):
        if not isinstance(kind, type):  # a mixin will do
            raise TypeError(f"register_kl: expected a class, not {kind!r}")

    def register(rule: R) -> R:
        _KL_REGISTRY[type_p, type_q] = rule
        _KL_MEMOIZE.clear()
        return rule

    return register


def _find_rule(type_p: type, type_q: type) -> Rule:
    names = f"{type_p.__name__} and {type_q.__name__}"
    pairs = [(p, q) for p in type_p.__mro__ for q in type_q.__mro__ if (p, q) in _KL_REGISTRY]
    if not pairs:
        raise NotImplementedError(f"kl_divergence: no rule for {names}; register_kl adds one")
    nearest_for_q = min(pairs, key=lambda pair: type_q.__mro__.index(pair[1]))
    if _KL_REGISTRY[nearest_for_q] is not _KL_REGISTRY[pairs[0]]:
        message = f"kl_divergence: two rules fit {names} equally; register_kl can settle which"
        warn(message, RuntimeWarning)
    return _KL_REGISTRY[pairs[0]]


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over draws x from p, for each of the batch."""
    kinds: tuple[type, type] = type(p), type(q)
    rule = _KL_MEMOIZE.get(kinds) or _KL_MEMOIZE.setdefault(kinds, _find_rule(*kinds))
    return rule(p, q)
