"""Fit a growth curve to onion weights, with error bars, and check it against NIST's values.

The problem is Rat43, which NIST rates as of higher difficulty. The method is Levenberg-Marquardt,
with every derivative computed by varlib. To fit your own curve, change `growth` and the data.
"""

import argparse
import math
import sys
from pathlib import Path

from commandline import add_plot_option, plot, positive
from datafiles import DATA, read_table

import varlib as torch
from varlib.func import jacfwd

STARTS = [[100.0, 10.0, 1.0, 1.0], [700.0, 5.0, 0.75, 1.3]]
CERTIFIED = [6.9964151270e02, 5.2771253025e00, 7.5962938329e-01, 1.2792483859e00]
CERTIFIED_ERRORS = [1.6302297817e01, 2.0828735829e00, 1.9566123451e-01, 6.8761936385e-01]
CERTIFIED_DIGITS = 11
REQUIRED_DIGITS = 6
MAX_STEPS = 200


def growth(b: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
    """The model: a sigmoid curve with four parameters."""
    return b[0] / (1 + torch.exp(b[1] - b[2] * time)) ** (1 / b[3])


def growth_slopes(b: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
    """The model's derivatives: a row for each time and a column for each parameter."""
    return jacfwd(growth)(b, time)


def fit(
    start: list[float], time: torch.Tensor, weight: torch.Tensor, max_steps: int = MAX_STEPS
) -> torch.Tensor:
    """Return the parameters that minimise the sum of squared residuals."""
    b = torch.tensor(start, dtype=torch.float64)
    identity = torch.eye(len(b), dtype=torch.float64)
    damping = 1.0
    for _ in range(max_steps):
        residuals = growth(b, time) - weight
        slopes = growth_slopes(b, time)
        curvature = slopes.T @ slopes
        step = torch.linalg.solve(curvature * (1 + damping * identity), slopes.T @ residuals)
        new_cost = (growth(b - step, time) - weight).square().sum()
        # Near the optimum the cost is flat to rounding, so a near tie counts as progress.
        if new_cost <= residuals.square().sum() * (1 + 1e-10):
            b = b - step
            damping /= 5
        else:
            damping *= 4
        if (step / b).abs().max() < 1e-12:
            break
    return b


def covariance(b: torch.Tensor, time: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """The fitted parameters' covariance, with the noise estimated from the residuals."""
    noise_variance = (growth(b, time) - weight).square().sum() / (len(time) - len(b))
    slopes = growth_slopes(b, time)
    return noise_variance * torch.linalg.inv(slopes.T @ slopes)


def agreeing_digits(fitted: float, certified: float) -> float:
    """NIST's measure of accuracy: minus the logarithm of the relative error."""
    error = abs(fitted / certified - 1)
    return -math.log10(max(error, 10**-CERTIFIED_DIGITS)) if error < 1 else 0.0


def report(start: list[float], b: torch.Tensor, errors: torch.Tensor) -> float:
    """Print a fit beside NIST's, and return the fewest digits to which they agree."""
    print(
        f"\n{'':4}{'start':>6}{'fitted':>15}{'certified':>15}"
        f"{'std. error':>15}{'certified':>15}{'digits':>8}"
    )
    agreements = []
    for i in range(len(b)):
        row = [b[i].item(), CERTIFIED[i], errors[i].item(), CERTIFIED_ERRORS[i]]
        agreements.append(min(agreeing_digits(*row[:2]), agreeing_digits(*row[2:])))
        cells = "".join(f"{value:#15.11g}" for value in row)
        print(f"  b{i + 1}{start[i]:6g}{cells}{agreements[-1]:8.1f}")
    return min(agreements)


def draw(path: Path, b: torch.Tensor, time: torch.Tensor, weight: torch.Tensor) -> None:
    grid = torch.linspace(time.min().item(), time.max().item(), 100, dtype=torch.float64)
    curve, slopes = growth(b, grid), growth_slopes(b, grid)
    # The same derivatives carry the parameters' uncertainty over to the curve.
    band = 2 * (slopes @ covariance(b, time, weight) * slopes).sum(dim=1).sqrt()
    with plot(path, title="NIST Rat43", xlabel="growing time", ylabel="dry weight") as axes:
        axes.plot(time, weight, "k.", label="measured")
        axes.plot(grid, curve, label="fitted")
        axes.fill_between(grid, curve - band, curve + band, alpha=0.3, label="2 standard errors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--steps", type=positive, default=MAX_STEPS, help="at most (default: %(default)s)"
    )
    add_plot_option(parser)
    options = parser.parse_args()

    rows = read_table(DATA / "rat43.csv", ["time", "weight"])
    time, weight = torch.tensor(rows, dtype=torch.float64).unbind(1)
    print("NIST Rat43: weight = b1 / (1 + exp(b2 - b3 * time)) ** (1 / b4)")

    digits = math.inf
    for start in STARTS:
        b = fit(start, time, weight, options.steps)
        errors = covariance(b, time, weight).diagonal().sqrt()
        digits = min(digits, report(start, b, errors))
    if options.plot:
        draw(options.plot, b, time, weight)

    if digits < REQUIRED_DIGITS:
        sys.exit(f"The fit agrees to {digits:.1f} digits, fewer than {REQUIRED_DIGITS}.")
    print(f"\nEvery parameter and standard error agrees with NIST to {digits:.1f} digits or more.")


if __name__ == "__main__":
    main()
