"""The version of PyTorch that varlib follows."""

import operator
from collections.abc import Callable

_STAGES = {"dev": 0, "a": 1, "b": 2, "rc": 3, None: 4, "post": 5}


def _order(version: object) -> tuple[object, ...] | None:
    """A key that sorts versions as PEP 440 does in the usual cases, or None for anything else."""
    import re

    if isinstance(version, (tuple, list)):
        version = ".".join(map(str, version))
    found = re.fullmatch(r"v?(\d+(?:\.\d+)*)(?:\.?(dev|a|b|rc|post)(\d*))?(\+.+)?", str(version))
    if not found:
        return None
    release = [int(part) for part in found[1].split(".")]
    while release and release[-1] == 0:
        release.pop()
    return release, _STAGES[found[2]], int(found[3] or 0), found[4] or ""


def _comparison(compare: Callable[..., bool]) -> Callable[[str, object], bool]:
    def method(self: str, other: object) -> bool:
        ours, theirs = _order(self), _order(other)
        if ours is None or theirs is None:
            return compare(str(self), other)
        return compare(ours, theirs)

    return method


class TorchVersion(str):
    """A string that compares as a version with strings, tuples and ``packaging``'s versions."""

    __slots__ = ()
    __hash__ = str.__hash__
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __reduce__(self) -> tuple[object, ...]:
        return str, (str(self),)


__version__ = TorchVersion("2.13.0")

# varlib is built against no toolkit, and finds CUDA when it runs.
cuda = hip = rocm = xpu = None
debug = False
git_version = "Unknown"
