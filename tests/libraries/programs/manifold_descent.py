"""Geoopt optimizes on a sphere, orthonormal frames, positive matrices and hyperbolic spaces."""

import geoopt
import torch

RTOL = 1e-6


def descend(point, cost, optimizer) -> list[float]:
    optimizer = optimizer([point], lr=0.05)
    for _ in range(30):
        optimizer.zero_grad()
        loss = cost(point)
        loss.backward()
        optimizer.step()
    point.manifold.assert_check_point_on_manifold(point)
    return [loss.item(), point.abs().sum().item()]


def run() -> list[float]:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    matrix = torch.randn(5, 5)
    matrix = matrix @ matrix.T + torch.eye(5)
    adam, sgd = geoopt.optim.RiemannianAdam, geoopt.optim.RiemannianSGD
    results = []
    for manifold, shape in (geoopt.Sphere(), (5,)), (geoopt.Stiefel(), (5, 2)):
        point = geoopt.ManifoldParameter(manifold.random(*shape))
        results += descend(point, lambda x: -(x * (matrix @ x)).sum() / 10, adam)
    for manifold in geoopt.PoincareBall(), geoopt.Lorentz():
        tangents = torch.nn.functional.pad(0.4 * torch.randn(6, 2), (1, 0))
        cloud = manifold.expmap0(tangents)
        point = geoopt.ManifoldParameter(manifold.expmap0(tangents.mean(0)), manifold=manifold)
        results += descend(point, lambda x, c=cloud: x.manifold.dist(x, c).square().mean(), adam)
    positive = geoopt.SymmetricPositiveDefinite()
    point = geoopt.ManifoldParameter(torch.diag(torch.arange(1.0, 6)), manifold=positive)
    return results + descend(point, lambda x: positive.dist(x, matrix).square(), sgd)
