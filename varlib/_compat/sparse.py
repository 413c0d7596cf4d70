"""The types of sparse tensors, for annotations and ``isinstance``. Nothing is an instance."""

from typing import NoReturn


def _refuse(cls: type, *args: object, **kwargs: object) -> NoReturn:
    raise NotImplementedError(f"sparse.{cls.__name__}: varlib lacks sparse tensors")


def __getattr__(name: str) -> type:
    if not name.endswith("Tensor"):
        raise AttributeError(name)
    made: type = globals().setdefault(name, type(name, (), {"__new__": _refuse}))
    return made
