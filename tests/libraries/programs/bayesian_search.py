"""BoTorch fits a Gaussian process, and picks points by analytic and sampled improvement."""

import torch
from botorch.acquisition import LogExpectedImprovement, qLogExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler
from gpytorch.mlls import ExactMarginalLogLikelihood

RTOL = 1e-3  # SciPy's optimizer stops at a tolerance


def objective(x):
    return torch.sin(5 * x[:, :1]) - (x[:, 1:] - 0.4).square()


def run() -> list[float]:
    torch.manual_seed(0)
    bounds = torch.tensor([[0.0, 0.0], [1.0, 1.0]], dtype=torch.float64)
    x = torch.rand(10, 2, dtype=torch.float64)
    results = []
    for is_sampled in False, True:
        y = objective(x)
        model = SingleTaskGP(x, y)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        if is_sampled:
            gain = qLogExpectedImprovement(model, y.max(), SobolQMCNormalSampler(torch.Size([16])))
        else:
            gain = LogExpectedImprovement(model, y.max())
        point, value = optimize_acqf(gain, bounds, q=1, num_restarts=2, raw_samples=16)
        x = torch.cat([x, point])
        results += [value.item(), *(1 + point[0]).tolist()]
    return results
