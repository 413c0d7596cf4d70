"""torchsde solves a noisy oscillator by four methods, and fits it by the stochastic adjoint."""

import torch
import torchsde

RTOL = 1e-6


class Oscillator(torch.nn.Module):
    noise_type = "diagonal"

    def __init__(self, sde_type):
        super().__init__()
        self.sde_type = sde_type
        self.drift = torch.nn.Linear(2, 2, dtype=torch.float64)
        self.log_noise = torch.nn.Parameter(torch.full((2,), -1.0, dtype=torch.float64))

    def f(self, t, y):
        return self.drift(y).tanh() - 0.1 * y + torch.sin(t)

    def g(self, t, y):
        return self.log_noise.exp() * torch.sigmoid(y)


def run() -> list[float]:
    torch.manual_seed(0)
    start = torch.randn(4, 2, dtype=torch.float64)
    times = torch.linspace(0, 1, 5, dtype=torch.float64)
    results = []
    for solve, sde_type, method, area in [
        (torchsde.sdeint, "ito", "euler", "none"),
        (torchsde.sdeint, "ito", "milstein", "none"),
        (torchsde.sdeint, "ito", "srk", "space-time"),
        (torchsde.sdeint_adjoint, "stratonovich", "midpoint", "none"),
    ]:
        model = Oscillator(sde_type)
        adam = torch.optim.Adam(model.parameters(), lr=0.05)
        for step in range(3):
            noise = torchsde.BrownianInterval(
                0.0, 1.0, (4, 2), torch.float64, entropy=step, levy_area_approximation=area
            )
            adam.zero_grad()
            loss = solve(model, start, times, bm=noise, method=method, dt=0.025).square().mean()
            loss.backward()
            adam.step()
        results += [loss.item(), *model.log_noise.grad.tolist()]
    return results
