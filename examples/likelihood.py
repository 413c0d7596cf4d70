"""Maximum likelihood with error bars, for any model whose parameters are positive."""

import sys
from collections.abc import Callable

import varlib as torch
from varlib.autograd.functional import hessian, jacobian


def maximise(
    log_likelihood: Callable[[torch.Tensor], torch.Tensor], start: torch.Tensor, max_steps: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the most likely parameters and their standard errors, or exit if there is no peak."""

    # Searching over logarithms keeps the parameters positive and puts them all on one scale.
    def cost(logarithms: torch.Tensor) -> torch.Tensor:
        return -log_likelihood(logarithms.exp())

    logarithms = start.log().requires_grad_()
    optimizer = torch.optim.LBFGS([logarithms], max_iter=max_steps, line_search_fn="strong_wolfe")

    @torch.compile  # records the model's loop and its gradient once, and then replays them
    def evaluate() -> torch.Tensor:
        optimizer.zero_grad()
        value = cost(logarithms)
        value.backward()
        return value.detach()

    optimizer.step(evaluate)
    best = logarithms.detach()

    # At a peak the cost curves upward in every direction, and the inverse of that curvature is the
    # covariance. A further Newton step must be a small fraction of a standard error.
    factor, failed = torch.linalg.cholesky_ex(hessian(cost, best))
    if not failed:
        covariance = torch.cholesky_inverse(factor)
        slope = jacobian(cost, best)
        if slope @ covariance @ slope < 0.01**2:
            return best.exp(), best.exp() * covariance.diagonal().sqrt()
    sys.exit(f"No maximum found in {max_steps} steps. Allow more, or start elsewhere.")
