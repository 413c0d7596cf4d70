"""nflows fits a conditional flow of masked, linear and spline layers, and draws from it."""

import torch
from nflows import distributions, flows, transforms
from nflows.nn.nets import ResidualNet

RTOL = 1e-5


def run() -> list[float]:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    context = torch.randn(24, 1)
    data = torch.cat([context.sin(), context.square(), -context], 1) + 0.3 * torch.randn(24, 3)
    layers = [
        transforms.MaskedAffineAutoregressiveTransform(3, 8, context_features=1, num_blocks=1),
        transforms.RandomPermutation(3),
        transforms.LULinear(3),
        transforms.PiecewiseRationalQuadraticCouplingTransform(
            [1, 0, 1],
            lambda inputs, outputs: ResidualNet(inputs, outputs, 8, 1, num_blocks=1),
            num_bins=4,
            tails="linear",
            tail_bound=4.0,
        ),
    ]
    flow = flows.Flow(transforms.CompositeTransform(layers), distributions.StandardNormal([3]))
    adam = torch.optim.Adam(flow.parameters(), lr=0.01)
    for _ in range(40):
        adam.zero_grad()
        loss = -flow.log_prob(data, context).mean()
        loss.backward()
        adam.step()
    return [loss.item(), *flow.sample(2, context[:1]).flatten().tolist()]
