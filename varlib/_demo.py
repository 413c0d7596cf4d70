"""``python -m varlib``: a short demonstration, or a description of this installation."""

import argparse
import platform
import sys
import timeit
from pathlib import Path

import varlib as torch
from varlib import _functions, nn
from varlib.cuda import _compiler, _driver

TRUE_PARAMETERS = {"amplitude": 2.0, "damping": 0.4, "frequency": 3.0}
NOISE = 0.05


def oscillation(parameters: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
    amplitude, damping, frequency = parameters
    return amplitude * torch.exp(-damping * time) * torch.cos(frequency * time)


def fit_curve() -> bool:
    """Fit noisy measurements, with error bars from second derivatives. Tell whether it worked."""
    truth = torch.tensor(list(TRUE_PARAMETERS.values()), dtype=torch.float64)
    time = torch.linspace(0, 5, 100, dtype=torch.float64)
    measured = oscillation(truth, time) + NOISE * torch.randn_like(time)

    def misfit(parameters: torch.Tensor) -> torch.Tensor:
        return ((oscillation(parameters, time) - measured) / NOISE).square().sum() / 2

    fitted = torch.tensor([1.0, 1.0, 2.5], dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([fitted], max_iter=200, line_search_fn="strong_wolfe")

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        loss = misfit(fitted)
        loss.backward()
        return loss

    optimizer.step(closure)
    curvature = torch.autograd.functional.hessian(misfit, fitted.detach())
    errors = torch.linalg.inv(curvature).diagonal().sqrt()

    print(f"A damped oscillation, fitted to {len(time)} noisy points:")
    for (name, true), value, error in zip(TRUE_PARAMETERS.items(), fitted, errors, strict=True):
        print(f"  {name:<10} {value.item():.3f} +- {error.item():.3f}   (true value {true})")
    return bool(((fitted - truth).abs() < 5 * errors).all())


def spirals(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Noisy points on three interleaved spirals, and which one each lies on."""
    labels = torch.randint(3, (count,))
    radius = 0.2 + 0.8 * torch.rand(count)
    angle = 5 * radius + labels * (2 * torch.pi / 3) + 0.2 * torch.randn(count)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1), labels


def train_network() -> bool:
    """Train a classifier and test it on new points. Tell whether it learned."""
    model = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 3))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    steps = 1000
    for _ in range(steps):
        points, labels = spirals(32)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(points), labels).backward()
        optimizer.step()

    points, labels = spirals(1000)
    with torch.no_grad():
        accuracy: float = (model(points).argmax(dim=1) == labels).float().mean().item()
    print(f"A network, trained for {steps} steps to tell three spirals apart:")
    print(f"  {accuracy:.1%} of {len(points)} new points are classified correctly")
    return accuracy > 0.9


def time_ops() -> None:
    names = {"a": torch.rand(4), "b": torch.rand(4), "w": torch.rand(4, requires_grad=True)}
    calls = 1000
    print("The time of one call here, on 4 floats:")
    for statement in ["a + b", "(w * a).tanh().sum().backward()"]:
        seconds = min(timeit.repeat(statement, globals=names, number=calls, repeat=5))
        print(f"  {seconds / calls * 1e9:5.0f} ns   {statement}")


def cuda_status() -> str:
    try:
        names = [torch.cuda.get_device_name(index) for index in range(_driver.device_count())]
        driver = ".".join(map(str, _driver.version()))
    except RuntimeError as error:
        return str(error).removeprefix("CUDA is ")
    if not names:
        return "not available: the driver has no devices"
    try:
        compiler = "NVRTC " + ".".join(map(str, _compiler.version()))
    except RuntimeError as error:
        compiler = str(error)
    return f"{', '.join(names)}; driver for CUDA {driver}; {compiler}"


def numpy_version() -> str:
    try:
        import numpy
    except ImportError as error:
        return f"not available: {error}"
    return numpy.__version__


def describe_installation() -> None:
    facts = {
        "varlib": f"{torch.__version__}, in {Path(__file__).parent}",
        "Python": f"{platform.python_version()}, on {sys.platform} {platform.machine()}",
        "NumPy": numpy_version(),
        "CPU path": f"{_functions._cpu_target()} (of {', '.join(_functions._cpu_targets())})",
        "Threads": torch.get_num_threads(),
        "CUDA": cuda_status(),
    }
    for name, fact in facts.items():
        print(f"{name:<9} {fact}")


def main() -> int | str:
    parser = argparse.ArgumentParser(
        prog="python -m varlib",
        description="Fit a curve, train a network and time a few ops.",
        epilog="`python -m varlib run SCRIPT` runs a program in which `import torch` gives varlib.",
    )
    parser.add_argument("--version", action="version", version=f"varlib {torch.__version__}")
    parser.add_argument(
        "--info", action="store_true", help="show the versions, CPU path, threads and CUDA status"
    )
    if parser.parse_args().info:
        describe_installation()
        return 0
    torch.manual_seed(0)
    results = [fit_curve(), train_network()]
    time_ops()
    return 0 if all(results) else "A result above is wrong: this build of varlib is faulty."
