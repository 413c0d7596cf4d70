"""Building every kernel for real GPUs, once the full tests have shown which forms there are."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from varlib.cuda import _compiler

SRC = Path(__file__).resolve().parents[2] / "src"
KERNEL = re.compile(r'^([A-Z_]+_KERNEL|PIECEWISE_GRADIENT)\((\w+),(?: "\w+",)? \d,([^;]+)\);', re.M)
ARCHITECTURES = ("sm_80", "sm_90")
# Shortcuts for values that the host has looked at, which on a device would take a wait.
CPU_ONLY = {"divided_out_kernel", "logsumexp_gradient_kernel", "weight_kernel"}


def arguments_in(text):
    depth = start = 0
    for end, character in enumerate(text + ","):
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            yield " ".join(text[start:end].split())
            start = end + 1


def written_formulas():
    """The first formula that a device runs, of each elementwise kernel in the C sources."""
    for path in SRC.rglob("*.c"):
        for macro, name, rest in KERNEL.findall(path.read_text()):
            if name not in CPU_ONLY:
                yield [*arguments_in(rest)][2 if macro == "QUICKENED_FLOAT_KERNEL" else 0]


def never_used(sources):
    """The kernel files and the formulas that none of the sources mentions."""
    files = [f"cuda/kernels/{path.name}" for path in SRC.glob("cuda/kernels/*.cu")]
    text = "".join(sources)
    return sorted({part for part in [*files, *written_formulas()] if part not in text})


def assemble(sources):
    """Raises if one does not build. NVRTC releases the GIL."""
    jobs = [(source, architecture) for source in sources for architecture in ARCHITECTURES]
    with ThreadPoolExecutor(os.cpu_count()) as workers:
        for image in workers.map(lambda job: _compiler.build(*job), jobs):
            assert image.startswith(b"\x7fELF")
