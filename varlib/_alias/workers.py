"""Passing the alias on to worker processes, and to no other program that this one starts.

A forked worker inherits it. For the rest, nothing goes into the environment, which every child
would get.
"""

import multiprocessing.util
import os
from collections.abc import Sequence
from typing import Any

import varlib

# A new interpreter runs this before it has been given the parent's sys.path.
_HOME = os.path.dirname(os.path.dirname(varlib.__file__))
_START = f"""\
import importlib.machinery, importlib.util, sys
if "varlib" not in sys.modules:
    spec = importlib.machinery.PathFinder.find_spec("varlib", [{_HOME!a}])
    sys.modules["varlib"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["varlib"])
sys.modules["varlib"].alias_as_torch()
"""


class _AliasWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        return varlib.alias_as_torch, ()


def pass_alias_on() -> None:
    # A spawned worker and a fork server import the main module before they unpickle anything that
    # could be ours, so the alias goes into the command that starts them.
    start_interpreter = multiprocessing.util.spawnv_passfds

    def start_aliased(path: Any, args: Sequence[Any], passfds: Sequence[int]) -> int:
        starts = ("from multiprocessing.spawn import", "multiprocessing.forkserver import")
        command = [
            f"exec({_START!a}, {{}}); {word}"
            if before == "-c" and isinstance(word, str) and any(start in word for start in starts)
            else word
            for before, word in zip([None, *args], args, strict=False)
        ]
        return start_interpreter(path, command, passfds)

    multiprocessing.util.spawnv_passfds = start_aliased

    # Pools such as joblib's start interpreters in their own way. Every Process copies this dict,
    # which is unpickled before its target.
    process: Any = multiprocessing.current_process()
    process._config["varlib_alias"] = _AliasWhenUnpickled()
