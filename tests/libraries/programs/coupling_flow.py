"""normflows fits couplings, splines and planar layers to two moons, by both divergences."""

import normflows
import torch

RTOL = 1e-5


def fit(model, loss_of) -> list[float]:
    adam = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(20):
        adam.zero_grad()
        loss = loss_of(model)
        loss.backward()
        adam.step()
    points, log_density = model.sample(2)
    return [loss.item(), *points.flatten().tolist(), *log_density.tolist()]


def run() -> list[float]:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    flows, moons = normflows.flows, normflows.distributions.TwoMoons()
    data = moons.sample(32).double()
    layers = [
        flows.AffineCouplingBlock(normflows.nets.MLP([1, 8, 2], init_zeros=True)),
        flows.Permute(2, mode="swap"),
        flows.ActNorm(2),
        flows.AutoregressiveRationalQuadraticSpline(2, 1, 8, num_bins=4),
        flows.LULinearPermute(2),
    ]
    density = normflows.NormalizingFlow(normflows.distributions.DiagGaussian(2), layers)
    planar = [flows.Planar((2,)) for _ in range(4)]
    sampler = normflows.NormalizingFlow(normflows.distributions.DiagGaussian(2), planar, moons)
    return fit(density, lambda model: model.forward_kld(data)) + fit(
        sampler, lambda model: model.reverse_kld(16)
    )
