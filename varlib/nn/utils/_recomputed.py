"""The older way to parametrize: a hook that sets a plain attribute before each call."""

from __future__ import annotations

from typing import Any

from varlib._varext import Variable
from varlib.nn.modules.module import Module
from varlib.nn.parameter import Parameter, is_lazy
from varlib.nn.utils._members import register_member


class Recomputed:
    """The hook for the weight `name`, whose place is taken by the members `name_<suffix>`."""

    suffixes: tuple[str, ...]

    def __init__(self, name: str, dim: int) -> None:
        self.name, self.dim = name, dim

    @property
    def _recomputes(self) -> str:
        """For ``Module.__getstate__``."""
        return self.name

    def compute_weight(self, module: Module) -> Variable:
        raise NotImplementedError

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))

    def members(self, module: Module) -> list[Variable]:
        return [getattr(module, f"{self.name}_{suffix}") for suffix in self.suffixes]

    def replaced_weight(self, module: Module) -> Parameter:
        weight: Parameter | None = module._parameters.get(self.name)
        if weight is None or is_lazy(weight):
            is_repeat = self._key_in(module, self.name) is not None
            raise (RuntimeError if is_repeat else ValueError)(
                f"{module._get_name()} has no ordinary parameter {self.name!r} to normalize"
            )
        return weight

    def install(self, module: Module, *members: Variable) -> None:
        delattr(module, self.name)
        for suffix, member in zip(self.suffixes, members, strict=True):
            register_member(module, f"{self.name}_{suffix}", member)
        module.register_forward_pre_hook(self)

    @classmethod
    def _key_in(cls, module: Module, name: str) -> int | None:
        hooks = module._forward_pre_hooks.items()
        return next(
            (key for key, hook in hooks if isinstance(hook, cls) and hook.name == name), None
        )

    @classmethod
    def uninstall(cls, module: Module, name: str, **options: Any) -> None:
        if (key := cls._key_in(module, name)) is None:
            raise ValueError(f"{module._get_name()} has no {cls.__name__} of {name!r}")
        hook = module._forward_pre_hooks.pop(key)
        setattr(module, name, Parameter(hook.compute_weight(module, **options)))
        for suffix in cls.suffixes:
            delattr(module, f"{name}_{suffix}")
