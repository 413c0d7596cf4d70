"""Sample a hierarchical model of coaching in eight schools by Hamiltonian Monte Carlo.

Each school measured the effect of coaching on test scores, with a large standard error. The model
draws the schools' true effects from one normal distribution, with mean mu and spread tau. To sample
your own model, change `log_posterior`.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

from commandline import add_plot_option, plot, positive, show_progress
from datafiles import DATA, read_table

import varlib as torch

LogDensity = Callable[[torch.Tensor], torch.Tensor]

CHAINS = 8
LEAPFROG_STEPS = 8
TARGET_ACCEPTANCE = 0.85
WARM_UP = 200
PRIOR_SCALE = 5
NAMES = ["mu", "tau", *"ABCDEFGH"]
# posteriordb's posterior means for this model. Their Monte Carlo errors are 0.03 to 0.06.
REFERENCE = [4.41, 3.60, 6.15, 4.94, 3.91, 4.80, 3.61, 4.05, 6.32, 4.88]


def unpack(position: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return mu, tau and the true effects, from coordinates that all have a scale near 1.

    Sampling each school's offset from mu in units of tau avoids a narrow funnel at small tau.
    """
    mu = PRIOR_SCALE * position[..., :1]
    tau = PRIOR_SCALE * position[..., 1:2].exp()
    return mu, tau, mu + tau * position[..., 2:]


def log_posterior(
    position: torch.Tensor, effect: torch.Tensor, error: torch.Tensor
) -> torch.Tensor:
    """The log density, up to a constant, of each chain's row of `position`."""
    _, _, true_effect = unpack(position)
    log_tau = position[:, 1]
    return (
        -position[:, 0].square() / 2  # mu is normal
        - torch.log1p((2 * log_tau).exp())  # tau is half-Cauchy,
        + log_tau  # and is sampled by its logarithm
        - position[:, 2:].square().sum(dim=1) / 2  # the offsets are standard normal
        - ((effect - true_effect) / error).square().sum(dim=1) / 2  # the measurements
    )


def gradient(log_density: LogDensity, position: torch.Tensor) -> torch.Tensor:
    # The chains are independent, so one backward pass through their sum serves them all.
    position = position.detach().requires_grad_()
    return torch.autograd.grad(log_density(position).sum(), position)[0]


# What changes from call to call goes in and out as tensors, so that one recording serves all calls.
@torch.compile
def transition(
    log_density: LogDensity, start: torch.Tensor, step_size: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Move every chain once. Return the new positions and the share of chains that accepted."""
    momentum = torch.randn_like(start)
    start_energy = momentum.square().sum(dim=1) / 2 - log_density(start)
    # Steps of varying length keep a path from always circling back to where it began.
    step = step_size * (0.5 + torch.rand_like(start[:, :1]))

    position, force = start, gradient(log_density, start)
    for _ in range(LEAPFROG_STEPS):
        momentum = momentum + step / 2 * force
        position = position + step * momentum
        force = gradient(log_density, position)
        momentum = momentum + step / 2 * force

    energy = momentum.square().sum(dim=1) / 2 - log_density(position)
    accepted = torch.rand_like(energy).log() < start_energy - energy  # False if the path gave NaN
    return torch.where(accepted[:, None], position, start), accepted.double().mean()


def sample(log_density: LogDensity, position: torch.Tensor, draws: int) -> torch.Tensor:
    """Tune the step size, then return positions indexed by draw, chain and coordinate."""
    step_size = position.new_tensor(0.1)
    for _ in range(WARM_UP):
        position, acceptance = transition(log_density, position, step_size)
        step_size *= 1.2 ** (acceptance - TARGET_ACCEPTANCE)

    positions, accepted = [], 0.0
    for draw in range(1, draws + 1):
        position, acceptance = transition(log_density, position, step_size)
        positions.append(position)
        accepted += acceptance.item()
        show_progress("draw", draw, draws, f"accepted {accepted / draw:4.0%}")
    return torch.stack(positions)


def draw_effects(
    path: Path, true_effect: torch.Tensor, effect: torch.Tensor, error: torch.Tensor
) -> None:
    places = torch.arange(len(effect))
    mean, spread = true_effect.mean(dim=(0, 1)), true_effect.std(dim=(0, 1))
    title = "Eight schools: estimates and one standard deviation"
    with plot(path, title=title, xlabel="school", ylabel="effect of coaching (points)") as axes:
        axes.errorbar(places - 0.1, effect, error, fmt="o", color="gray", label="measured alone")
        axes.errorbar(places + 0.1, mean, spread, fmt="o", label="posterior")
        axes.set_xticks(places.tolist(), NAMES[2:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--draws", type=positive, default=2000, help="per chain (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, help="seed of the chains")
    add_plot_option(parser)
    options = parser.parse_args()
    torch.manual_seed(options.seed)

    rows = read_table(DATA / "eight_schools.csv", ["effect", "error"])
    effect, error = torch.tensor(rows, dtype=torch.float64).unbind(1)
    print(f"Eight schools: {CHAINS} chains, after {WARM_UP} draws of warm-up")
    start = torch.randn(CHAINS, 2 + len(effect), dtype=torch.float64)
    positions = sample(lambda at: log_posterior(at, effect, error), start, options.draws)

    mu, tau, true_effect = unpack(positions)
    values = torch.cat([mu, tau, true_effect], dim=2)
    means, spreads = values.mean(dim=(0, 1)), values.std(dim=(0, 1))
    # How far independent chains disagree shows how precisely the means are known.
    sampling_errors = values.mean(dim=0).std(dim=0) / CHAINS**0.5
    print(f"\n{'':6}{'mean':>8}{'MC error':>10}{'std. dev.':>11}{'reference mean':>16}")
    for row in zip(NAMES, means, sampling_errors, spreads, REFERENCE, strict=True):
        print("  {:4}{:8.2f}{:10.2f}{:11.2f}{:16.2f}".format(*row))
    if options.plot:
        draw_effects(options.plot, true_effect, effect, error)


if __name__ == "__main__":
    main()
