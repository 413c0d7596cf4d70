"""Under `make sanitize`, ThreadSanitizer watches the layers that need no Python: see races.c."""

import os
import shlex
import subprocess
import sysconfig
from pathlib import Path

import pytest
from support import SANITIZED

pytestmark = pytest.mark.skipif(not SANITIZED, reason="needs `make sanitize`")

SRC = Path(__file__).resolve().parents[2] / "src"
SCENES = ["allocators", "lazy_copies", "pool"]
# One process cannot have both sanitizers.
ENVIRONMENT = os.environ | {"LD_PRELOAD": "", "TSAN_OPTIONS": "halt_on_error=1:atexit_sleep_ms=0"}


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    program = tmp_path_factory.mktemp("races") / "races"
    patterns = [
        "base/device.c",
        "base/mode_counts.c",
        "allocators/*.c",
        "storage/*.c",
        "kernels/cpu/parallel.c",
    ]
    sources = [path for pattern in patterns for path in SRC.glob(pattern)]
    command = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    command += ["-std=gnu11", "-O1", "-g1", "-fsanitize=thread", "-fno-builtin", f"-I{SRC}"]
    command += [Path(__file__).with_name("races.c"), *sources, "-pthread", "-o", program]
    subprocess.run(command, env=ENVIRONMENT, check=True)
    return lambda *arguments: subprocess.run(
        [program, *arguments], env=ENVIRONMENT, capture_output=True, text=True, timeout=300
    )


@pytest.mark.parametrize("scene", SCENES)
def test_there_is_no_race(play, scene):
    done = play(scene)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("scene", SCENES)
def test_a_broken_rule_is_reported(play, scene):
    done = play(scene, "careless")
    assert done.returncode != 0
    assert "WARNING: ThreadSanitizer" in done.stderr
