"""The bytes behind a family of views."""

from varlib._varext import Storage as UntypedStorage

__all__ = ["UntypedStorage"]
