"""The optimizers whose step is more than one pass over the elements, and so is written with ops."""

import math
from typing import Any

import varlib
from varlib._functions import _option
from varlib._varext import Variable
from varlib.autograd import no_grad
from varlib.optim._fused import _FusedOptimizer, options_among
from varlib.optim.optimizer import Group, ParamsT


def _scheduled(group: Group, key: str) -> Variable:
    if isinstance(value := group[key], Variable):
        return value.to("cpu", varlib.float64).reshape(())
    return _option(group, key)


class _UnfusedOptimizer(_FusedOptimizer):
    def _update(self, p: Variable, grad: Variable, state: dict[str, Any], group: Group) -> None:
        """The rate and the momentum are Variables here, so that compile need not guard them."""
        raise NotImplementedError

    def _fused_step(self, groups: list[Group], state: dict[Variable, Any]) -> None:
        if any(p.is_complex() for group in groups for p in group["params"]):
            raise RuntimeError(f"{type(self).__name__}: parameters cannot be complex")
        with no_grad():
            for group in groups:
                options = dict(group)
                options.update((k, _scheduled(group, k)) for k in ("lr", "momentum") if k in group)
                for p in group["params"]:
                    if (grad := p.grad) is not None:
                        self._update(p, grad, state[p], options)


def _root_mean_square(x: Variable) -> Variable:
    return varlib.linalg.vector_norm(x) / math.sqrt(max(x.numel(), 1))


class Adafactor(_UnfusedOptimizer):
    """Divides by a root mean square that is kept by rows and columns (Shazeer and Stern, 2018).

    A step is relative to the parameter's own size, or to ``eps[1]`` if that is larger.
    """

    __module__ = "varlib.optim"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Variable = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _check_options(self, group: Group) -> None:
        for index, eps in enumerate(group["eps"]):
            self._check_number(f"eps[{index}]", eps or 0)
        super()._check_options({**group, "eps": 0})
        if not group["beta2_decay"] <= 0:
            raise ValueError(
                f"Adafactor: beta2_decay must be at most 0, not {group['beta2_decay']}"
            )
        if not group["d"] >= 1:
            raise ValueError(f"Adafactor: d must be at least 1, not {group['d']}")

    def _update(self, p: Variable, grad: Variable, state: dict[str, Any], group: Group) -> None:
        squares = grad * grad
        means = {"variance": squares}
        if p.ndim > 1:
            means = {"row_var": squares.mean(-1, True), "col_var": squares.mean(-2, True)}
        if not state:
            state["step"] = varlib.tensor(0.0, device="cpu")
            state.update({key: varlib.zeros_like(mean) for key, mean in means.items()})
        step, lr = state["step"].add_(1).double(), group["lr"]
        weight = step ** group["beta2_decay"]
        for key, mean in means.items():
            state[key].lerp_(mean, weight)
        floor, least_size = group["eps"]
        floor = varlib.finfo(p.dtype).eps if floor is None else floor
        if p.ndim > 1:
            rows = state["row_var"]
            variance = rows * state["col_var"] / rows.mean(-2, True).clamp_min(floor)
        else:
            variance = state["variance"]
        update = grad / variance.clamp_min(floor * floor).sqrt()
        size = _root_mean_square(p).clamp_min(least_size) * lr.minimum(step.rsqrt())
        size = size / (_root_mean_square(update) / group["d"]).clamp_min(1)
        p.mul_(1 - lr * group["weight_decay"]).addcmul_(
            update, size, value=1 if group["maximize"] else -1
        )


def _orthogonalized(matrix: Variable, group: Group) -> Variable:
    """Newton-Schulz steps that bring all singular values near 1. bfloat16 is enough."""
    a, b, c = group["ns_coefficients"]
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if is_tall else matrix).bfloat16()
    x = x / x.norm().clamp_min(group["eps"])
    for _ in range(group["ns_steps"]):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x.T if is_tall else x


class Muon(_UnfusedOptimizer):
    """Steps a matrix by its momentum, made nearly orthogonal (Jordan et al., 2024).

    With ``adjust_lr_fn="match_rms_adamw"`` the steps are about as large as AdamW's.
    """

    __module__ = "varlib.optim"

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _check_options(self, group: Group) -> None:
        super()._check_options(group)
        self._check_number("ns_steps", group["ns_steps"], below=100)
        if group["adjust_lr_fn"] not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"Muon: there is no adjust_lr_fn {group['adjust_lr_fn']!r}")
        for p in group.get("params", ()):
            if p.ndim != 2:
                raise ValueError(f"Muon: parameters must be matrices, not of shape {list(p.shape)}")

    def _update(self, p: Variable, grad: Variable, state: dict[str, Any], group: Group) -> None:
        if not state:
            state["momentum_buffer"] = varlib.zeros_like(grad)
        mean = state["momentum_buffer"].lerp_(grad, 1 - group["momentum"])
        ahead = grad.lerp(mean, group["momentum"]) if group["nesterov"] else mean
        lr, (rows, columns) = group["lr"], p.shape
        if group["adjust_lr_fn"] == "match_rms_adamw":
            scale = 0.2 * math.sqrt(max(rows, columns))
        else:
            scale = math.sqrt(max(1, rows / max(columns, 1)))
        update = _orthogonalized(ahead, group)
        p.mul_(1 - lr * group["weight_decay"]).addcmul_(update, lr * -scale)
