"""Build and test varlib on each version of Python that is installed.

It looks at the interpreters in $PYTHONS (paths, separated by spaces), then at those on the PATH,
then at pyenv's. Each version has an environment and a copy of the checkout in build/pythons.
"""

import argparse
import functools
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from trials import Trial, copy_checkout, run_trials

SUPPORTED = ["3.11", "3.12", "3.13", "3.14", "3.14t"]
# NumPy 1.26 runs on no later ones. The first that is found gets it.
FOR_OLD_NUMPY = ["3.12", "3.11"]

# A free-threaded Python runs varlib with the GIL on, so only objects' lives and threads differ.
FOR_FREE_THREADING = {
    "gradients": "backward custom_functions grad_mode hooks",
    "interop": "dlpack",
    "memory": "cache_and_stats collection copy_on_write pool",
    "runtime": "command_line interpreters reentrancy start_up threads",
    "serialization": "pickle",
    "variable": "small_types subclasses",
}

DESCRIBE = """
import sys, sysconfig
assert sys.implementation.name == "cpython" and sys.version_info >= (3, 11)
free_threaded = "t" * bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
print("%d.%d" % sys.version_info[:2] + free_threaded, sys.version.split()[0], sys.executable)
"""


class Python(NamedTuple):
    name: str  # such as 3.14, or 3.14t for the free-threaded build
    release: str
    path: str


def describe(path: str | Path) -> Python | None:
    """None for one that is too old or does not start, as pyenv's inactive shims do not."""
    try:
        output = subprocess.check_output([path, "-c", DESCRIBE], stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return None
    return Python(*os.fsdecode(output).strip().split(maxsplit=2))


def installed_pythons() -> Iterator[Path]:
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for folder in [*os.get_exec_path(), *sorted(pyenv.glob("versions/*/bin"), reverse=True)]:
        for path in sorted(Path(folder).glob("python3.*")):
            if re.fullmatch(r"python3\.\d\dt?", path.name):
                yield path


def find_pythons() -> dict[str, Python]:
    """The first of each version."""
    found: dict[str, Python] = {}
    for path in shlex.split(os.environ.get("PYTHONS", "")):
        if not (python := describe(os.path.expanduser(path))):
            sys.exit(f"PYTHONS names {path}, which is not a working CPython 3.11 or later")
        found.setdefault(python.name, python)
    for candidate in [sys.executable, *installed_pythons()]:
        if python := describe(candidate):
            found.setdefault(python.name, python)
    return dict(sorted(found.items()))


def try_python(python: Python, numpy: str, pytest_arguments: list[str], trial: Trial) -> str:
    tree = copy_checkout(trial.folder)
    environment = trial.folder / "environment"
    own_python = environment / "bin" / "python"
    made_from, installed = environment / "made-from.txt", environment / "installed.txt"
    if not made_from.exists() or made_from.read_text() != repr(python):
        trial.run(python.path, "-m", "venv", "--clear", environment)
        made_from.write_text(repr(python))
    recipe = numpy + (tree / "pyproject.toml").read_text()
    if not installed.exists() or installed.read_text() != recipe:
        trial.pip_install(own_python, numpy, "--editable", f"{tree}[test]")
        installed.write_text(recipe)
    trial.build(own_python, tree)
    version = trial.run(own_python, "-c", "import numpy; print(numpy.__version__)")
    if python.name.endswith("t") and not pytest_arguments:
        pytest_arguments = [
            f"tests/{folder}/test_{topic}.py"
            for folder, topics in FOR_FREE_THREADING.items()
            for topic in topics.split()
        ]
    outcome = trial.pytest(own_python, tree, pytest_arguments)
    return f"Python {python.release}, NumPy {version}: {outcome}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to pytest.")
    parser.add_argument("--only", metavar="3.12,3.14t", help="the versions to try")
    parser.add_argument("--jobs", type=int, default=1, help="how many to try at once (default: 1)")
    options, pytest_arguments = parser.parse_known_args()

    found = find_pythons()
    names = options.only.split(",") if options.only else list(found)
    if absent := [name for name in names if name not in found]:
        parser.error(f"found no Python {', '.join(absent)}; there are {', '.join(found)}")
    with_old_numpy = next((name for name in FOR_OLD_NUMPY if name in found), None)
    trials = {}
    for name in names:
        numpy = "numpy==1.26.*" if name == with_old_numpy else "numpy>=2"
        trials[name] = functools.partial(try_python, found[name], numpy, pytest_arguments)
    passed = run_trials("pythons", trials, max(options.jobs, 1))
    if missing := [name for name in SUPPORTED if name not in found]:
        print(f"Not found, so not tried: {', '.join(missing)}. PYTHONS can name their paths.")
    if with_old_numpy not in names:
        print("NumPy 1.26 was not tried.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
