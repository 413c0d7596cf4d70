"""Fit a transfer function to the frequency response of a simulated machine, and find its modes.

Two masses hang in a chain of springs and dampers. A periodic force shakes the first, and the
position of the second is measured with noise. The ratio of their spectra is the frequency response.
A rational function is fitted to that, and its poles are the eigenvalues of a companion matrix.
"""

import argparse
import math
import sys
from pathlib import Path

from commandline import add_plot_option, plot, positive

import varlib as torch

STEP, POINTS, LINES = 0.25, 512, 80  # seconds between samples, samples a period, frequencies used
NOISE = 0.01
TOLERANCE = 0.02

# How the two positions and the two velocities change.
MACHINE = torch.tensor(
    [[0, 0, 1, 0], [0, 0, 0, 1], [-3, 1, -0.2, 0], [1, -1, 0, -0.1]], dtype=torch.float64
)


def measure(s: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """One period of a force of sines at the frequencies s, and of the position that follows."""
    phases = 2 * math.pi * torch.rand(LINES, dtype=torch.float64)
    lines = torch.polar(torch.ones_like(phases), phases)
    gains = torch.linalg.inv(s[:, None, None] * torch.eye(4) - MACHINE)[:, 1, 2]
    spectra = torch.nn.functional.pad(torch.stack([lines, gains * lines]), (1, 0))
    force, position = torch.fft.irfft(spectra, POINTS, norm="ortho")
    return force, position + NOISE * torch.randn_like(position)


def transfer(p: torch.Tensor, s: torch.Tensor) -> torch.Tensor:
    """The model: p[4] / (p[0] + p[1] s + p[2] s^2 + p[3] s^3 + s^4)."""
    return p[4] / (p[0] + s * (p[1] + s * (p[2] + s * (p[3] + s))))


def fit(s: torch.Tensor, response: torch.Tensor, steps: int) -> torch.Tensor:
    """Multiplied by its denominator the model is linear, which gives L-BFGS a place to start."""
    terms = response[:, None] * torch.linalg.vander(s, N=5)
    system = torch.cat([terms[:, :4], -torch.ones_like(s)[:, None], -terms[:, 4:]], dim=1)
    system = system * response.abs()[:, None]  # the noise drowns the weak frequencies
    system = torch.cat([system.real, system.imag])
    p = torch.linalg.lstsq(system[:, :5], system[:, 5]).solution.requires_grad_()
    optimizer = torch.optim.LBFGS([p], max_iter=steps, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        error = (transfer(p, s) - response).abs().square().sum()
        error.backward()
        return error

    optimizer.step(loss)
    return p.detach()


def modes(matrix: torch.Tensor) -> torch.Tensor:
    """One eigenvalue of each conjugate pair, the slowest first."""
    poles = torch.linalg.eigvals(matrix)
    return poles[poles.imag.argsort()[2:]]


def draw(path: Path, p: torch.Tensor, s: torch.Tensor, response: torch.Tensor) -> None:
    with plot(path, xlabel="radians per second", ylabel="gain", yscale="log") as axes:
        axes.plot(s.imag, response.abs(), "k.", label="measured")
        axes.plot(s.imag, transfer(p, s).abs(), label="fitted gain")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--steps", type=positive, default=100, help="at most (default: %(default)s)"
    )
    add_plot_option(parser)
    options = parser.parse_args()

    torch.manual_seed(0)
    used = slice(1, LINES + 1)
    s = 2j * math.pi * torch.fft.rfftfreq(POINTS, STEP, dtype=torch.float64)[used]
    force, position = measure(s)
    response = torch.fft.rfft(position)[used] / torch.fft.rfft(force)[used]
    p = fit(s, response, options.steps)
    if options.plot:
        draw(options.plot, p, s, response)

    companion = torch.cat([torch.eye(4, dtype=p.dtype)[1:], -p[None, :4]])
    fitted, true = modes(companion), modes(MACHINE)
    print(f"{'':8}{'frequency':>10}{'true':>8}{'decay':>10}{'true':>8}")
    for name, ours, its in zip(["slow", "fast"], fitted.tolist(), true.tolist(), strict=True):
        print(f"  {name:6}{ours.imag:10.4f}{its.imag:8.4f}{-ours.real:10.4f}{-its.real:8.4f}")
    if not ((fitted - true).abs() < TOLERANCE * true.abs()).all():
        sys.exit(f"A fitted pole is more than {TOLERANCE:.0%} from the machine's.")


if __name__ == "__main__":
    main()
