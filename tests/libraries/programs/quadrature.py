"""torchquad integrates a peak by grids and by sampling, and differentiates the integrals."""

import torch
import torchquad

RTOL = 1e-6


def run() -> list[float]:
    torchquad.set_up_backend("torch", data_type="float64", torch_enable_cuda=False)
    results = []
    for width in torch.linspace(0.5, 2, 12):
        width.requires_grad_()

        def peak(x, width=width):
            return torch.exp(-(x / width).square().sum(1)) / width

        box = torch.tensor([[0.0, 1.0], [-1.0, 2.0]])
        rules = torchquad.Trapezoid, torchquad.Simpson, torchquad.Boole, torchquad.GaussLegendre
        integrals = [rule().integrate(peak, 2, 81, box) for rule in rules]
        integrals.append(torchquad.MonteCarlo().integrate(peak, 2, 100, box, seed=1))
        for integral in integrals:
            results += [integral.item(), torch.autograd.grad(integral, width)[0].item()]
    with torch.no_grad():
        return [*results, torchquad.VEGAS().integrate(peak, 2, 2000, box, seed=1).item()]
