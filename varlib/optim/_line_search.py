"""A search along a line for a step that meets the strong Wolfe conditions.

This is algorithms 3.5 and 3.6 of Nocedal and Wright, Numerical Optimization (2nd edition). Where
the book leaves a choice open, the constants below make it try the same steps as PyTorch.
"""

import math
from collections.abc import Callable

from varlib._varext import Variable

LEAST_GROWTH = 0.01  # while bracketing: of the previous growth
MOST_GROWTH = 10  # as a multiple of the step
MARGIN = 0.1  # the part of a bracket at either end where a trial gains little


class Trial:
    """The objective at a distance along the line."""

    __slots__ = ("gradient", "is_finite", "loss", "slope", "step")

    def __init__(self, step: float, loss: float, slope: float, gradient: Variable) -> None:
        self.step, self.loss, self.slope = step, loss, slope
        self.gradient = gradient
        self.is_finite = math.isfinite(loss) and math.isfinite(slope)


def cubic_minimum(a: Trial, b: Trial, lowest: float, highest: float) -> float:
    """Where within the bounds the cubic through two trials is least: the book's equation 3.59.

    Gives the middle of the bounds if the cubic has no minimum.
    """
    try:
        d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step)
        d2 = math.copysign(math.sqrt(d1 * d1 - a.slope * b.slope), b.step - a.step)
        step = b.step - (b.step - a.step) * ((b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2))
    except (ValueError, ZeroDivisionError):
        step = math.nan
    return (lowest + highest) / 2 if math.isnan(step) else min(max(step, lowest), highest)


class WolfeSearch:
    """One search. ``evaluate`` is called for the first trial and at most ``budget`` more times.

    ``scale`` is the largest element of the direction.
    """

    sufficient_decrease = 1e-4  # the book's c1
    curvature = 0.9  # and its c2
    narrowest = 1e-9  # of a bracket, in the parameter that moves most

    def __init__(
        self, evaluate: Callable[[float], Trial], start: Trial, scale: float, budget: int
    ) -> None:
        self.evaluate = evaluate
        self.start = start
        self.scale = scale
        self.budget = budget
        self.evaluations = 0

    def run(self, first_step: float) -> Trial:
        """Lengthen the step until it is acceptable or brackets one that is."""
        previous, trial = self.start, self.try_step(first_step)
        while self.evaluations <= self.budget:
            has_risen = self.evaluations > 2 and trial.loss >= previous.loss
            if has_risen or not self.is_low_enough(trial):
                return self.zoom(previous, trial)
            if self.is_flat_enough(trial):
                return trial
            if trial.slope >= 0:
                return self.zoom(previous, trial)
            shortest = trial.step + LEAST_GROWTH * (trial.step - previous.step)
            step = cubic_minimum(previous, trial, shortest, MOST_GROWTH * trial.step)
            previous, trial = trial, self.try_step(step)
        return self.lower_first(self.start, trial)[0]

    def zoom(self, one_end: Trial, other_end: Trial) -> Trial:
        """Narrow a bracket. If no step in it proves acceptable, settle for its lower end.

        As in PyTorch, and unlike in the book, that end need not show a sufficient decrease.
        """
        low, high = self.lower_first(one_end, other_end)
        was_in_margin = False
        while self.evaluations <= self.budget:
            left, right = sorted((low.step, high.step))
            if (right - left) * self.scale < self.narrowest:
                break
            step = cubic_minimum(low, high, left, right)
            margin = MARGIN * (right - left)
            # A trial may fall in the margin, but not twice running and never on an end.
            in_margin = min(step - left, right - step) < margin
            if in_margin and (was_in_margin or not left < step < right):
                step, in_margin = min(max(step, left + margin), right - margin), False
            was_in_margin = in_margin

            trial = self.try_step(step)
            if not self.is_low_enough(trial) or trial.loss >= low.loss:
                low, high = self.lower_first(low, trial)
            elif self.is_flat_enough(trial):
                return trial
            elif trial.slope * (high.step - low.step) >= 0:
                low, high = trial, low
            else:
                low = trial
        return low

    def try_step(self, step: float) -> Trial:
        self.evaluations += 1
        return self.evaluate(step)

    def is_low_enough(self, trial: Trial) -> bool:
        """A step out of the objective's domain is not, so the search backs away from there."""
        promised = self.sufficient_decrease * trial.step * self.start.slope
        return trial.is_finite and trial.loss <= self.start.loss + promised

    def is_flat_enough(self, trial: Trial) -> bool:
        return abs(trial.slope) <= -self.curvature * self.start.slope

    @staticmethod
    def lower_first(known: Trial, new: Trial) -> tuple[Trial, Trial]:
        return (new, known) if new.is_finite and new.loss < known.loss else (known, new)
