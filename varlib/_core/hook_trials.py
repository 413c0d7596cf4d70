"""Finding out which of a Variable's hooks can be pickled, by trying.

A hook often leads to a whole model, whose other parameters have hooks too. So the first trial takes
in all the hooks that it meets, and if it succeeds, each of their Variables is spared its own.
"""

import io
import pickle
import threading
from typing import Any
from weakref import WeakValueDictionary

from varlib._support.mistakes import warn
from varlib._varext import Storage, Variable

Hooks = list[tuple[Any, Any]]
Identity = tuple[Any, ...]


class _TrialPickler(pickle.Pickler):
    """Writes no elements."""

    def __init__(self, includes_hooks: bool) -> None:
        super().__init__(io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        self.includes_hooks = includes_hooks
        self.met: dict[Identity, Variable] = {}

    def persistent_id(self, obj: object) -> str | None:
        return "storage" if isinstance(obj, Storage) else None

    def error_from(self, value: object) -> Exception | None:
        _trials.running = self
        try:
            self.dump(value)
        except MemoryError:
            raise
        except Exception as error:
            return error
        finally:
            _trials.running = None
        return None


class _Trials(threading.local):
    def __init__(self) -> None:
        self.running: _TrialPickler | None = None
        #: Variables that the real pickler is about to reach. Each entry is used once.
        self.passed: WeakValueDictionary[Identity, Variable] = WeakValueDictionary()


_trials = _Trials()


def _passes_alone(hook: object) -> bool:
    if (error := _TrialPickler(includes_hooks=False).error_from(hook)) is not None:
        warn(f"pickle: leaving out the hook {hook!r}: {error}")
    return error is None


def picklable_hooks(variable: Variable, hooks: Hooks) -> Hooks:
    """The (key, hook) pairs to write. Each of the others gets a warning."""
    identity = id(variable), *((key, id(hook)) for key, hook in hooks)
    if trial := _trials.running:
        trial.met[identity] = variable
        return hooks if trial.includes_hooks else []
    if _trials.passed.pop(identity, None) is variable:
        return hooks
    trial = _TrialPickler(includes_hooks=True)
    if trial.error_from(hooks) is None:
        trial.met.pop(identity, None)
        _trials.passed.update(trial.met)
        return hooks
    kept = []
    for key, hook in hooks:
        if _passes_alone(hook):
            kept.append((key, hook))
    return kept
