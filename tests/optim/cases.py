"""Optimizers, schedules and objectives to test, written so that PyTorch can run them too."""

import itertools
import math


def combinations(name, **choices):
    for values in itertools.product(*choices.values()):
        yield name, dict(zip(choices, values, strict=True))


BOTH = (False, True)
COMMON = {"lr": [0.05], "weight_decay": [0, 0.1], "maximize": BOTH}
OPTIMIZERS = [
    *combinations("SGD", **COMMON, momentum=[0, 0.8], dampening=[0, 0.3]),
    *combinations("SGD", **COMMON, momentum=[0.8], nesterov=[True]),
    *combinations("Adam", **COMMON, amsgrad=BOTH, decoupled_weight_decay=BOTH, betas=[(0.3, 0.6)]),
    *combinations("AdamW", **COMMON, amsgrad=BOTH, eps=[1e-3]),
    *combinations("RMSprop", **COMMON, momentum=[0, 0.7], centered=BOTH, alpha=[0.9]),
    *combinations("Adagrad", **COMMON, lr_decay=[0, 0.2], initial_accumulator_value=[0, 0.5]),
    *combinations("Adadelta", **COMMON, rho=[0.7]),
    *combinations("Adamax", **COMMON, betas=[(0.3, 0.6)]),
    *combinations("NAdam", **COMMON, decoupled_weight_decay=BOTH, momentum_decay=[0.5]),
    *combinations("RAdam", **COMMON, decoupled_weight_decay=BOTH, betas=[(0.3, 0.99)]),
    *combinations("Rprop", lr=[0.05], maximize=BOTH, etas=[(0.4, 1.5)], step_sizes=[(0.02, 0.1)]),
    *combinations("ASGD", **COMMON, lambd=[0.2], t0=[2]),
]

# One of each, with all the state that it can have.
FULLEST = [
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.1, "amsgrad": True, "weight_decay": 0.1}),
    ("AdamW", {"lr": 0.1}),
    ("RMSprop", {"lr": 0.1, "momentum": 0.5, "centered": True}),
    ("Adagrad", {"lr": 0.1, "lr_decay": 0.1}),
    ("Adadelta", {"lr": 0.5}),
    ("Adamax", {"lr": 0.1}),
    ("NAdam", {"lr": 0.1}),
    ("RAdam", {"lr": 0.1}),
    ("Rprop", {"lr": 0.1}),
    ("ASGD", {"lr": 0.1, "t0": 1}),
]

# Each takes the module lr_scheduler and an optimizer with two groups.
SCHEDULES = {
    "step": lambda s, o: s.StepLR(o, 3, gamma=0.5),
    "multi-step": lambda s, o: s.MultiStepLR(o, [7, 0, 2, 2], gamma=0.5),
    "exponential": lambda s, o: s.ExponentialLR(o, 0.9),
    "constant": lambda s, o: s.ConstantLR(o, 0.25, total_iters=4),
    "linear": lambda s, o: s.LinearLR(o, 0.2, 0.7, total_iters=6),
    "linear to zero": lambda s, o: s.LinearLR(o, 1.0, 0.0, total_iters=6),
    "polynomial": lambda s, o: s.PolynomialLR(o, 7, power=2),
    "cosine": lambda s, o: s.CosineAnnealingLR(o, 5, eta_min=0.001),
    "restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 4, eta_min=0.001),
    "longer restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, T_mult=2),
    "lambda": lambda s, o: s.LambdaLR(o, [lambda e: 1 / (1 + e), lambda e: 0.9**e]),
    "multiplicative": lambda s, o: s.MultiplicativeLR(o, lambda e: 1 - e / 50),
    "one cycle": lambda s, o: s.OneCycleLR(o, [1.0, 2.0], total_steps=20),
    "three phases": lambda s, o: s.OneCycleLR(
        o, 1.0, epochs=4, steps_per_epoch=5, anneal_strategy="linear", three_phase=True
    ),
    "cyclic": lambda s, o: s.CyclicLR(o, [0.1, 0.2], 1.0, 3, 2, mode="triangular2"),
    "fading cycles": lambda s, o: s.CyclicLR(o, 0.1, [1, 2], 2, mode="exp_range", gamma=0.9),
    "warm-up": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1, total_iters=3), s.CosineAnnealingLR(o, 9), s.StepLR(o, 2)], [3, 11]
    ),
    "constant, then restarts": lambda s, o: s.SequentialLR(
        o, [s.ConstantLR(o, 0.5), s.CosineAnnealingWarmRestarts(o, 3)], [4]
    ),
    "chained": lambda s, o: s.ChainedScheduler([s.ConstantLR(o, 0.5, 3), s.ExponentialLR(o, 0.9)]),
}


def two_groups(lib, name="SGD", wrap=float):
    a, b = (lib.zeros(1, requires_grad=True) for _ in range(2))
    groups = [{"params": [a]}, {"params": [b], "lr": wrap(0.5)}]
    return getattr(lib.optim, name)(groups, lr=wrap(0.1))


def run_schedule(optimizer, scheduler, epochs):
    """The rates in force at each epoch."""
    rates = []
    for _ in range(epochs):
        rates.append([float(group["lr"]) for group in optimizer.param_groups])
        assert [float(rate) for rate in scheduler.get_last_lr()] == rates[-1]
        optimizer.step()
        scheduler.step()
    return rates


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


OBJECTIVES = {
    "rosenbrock": rosenbrock,
    "wavy": lambda x: (0.1 * x**2 + (3 * x).sin()).sum() + x[0] * x[1] / 20,
    "shallow": lambda x: 0.02 * ((x - 6) ** 2 + 9).sqrt().sum(),
    "steep": lambda x: (x * math.pi).cosh().sum() + x[0] ** 4,
    "kinked": lambda x: (x - 0.3).abs().sum() + (x**2).sum() / 10,
}
