"""Time varlib beside NumPy, and beside PyTorch, HIPS autograd and JAX where they are installed.

The libraries' results must agree. They then take turns, and each one's best round counts. The
garbage collector stays on, as it is for users. A ratio is the other library's time over varlib's:
above 1, varlib is faster.
"""

import argparse
import importlib
import os
import platform
from collections.abc import Iterator
from pathlib import Path

import libraries
from ablation import ablation_table
from comparisons import (
    copies_table,
    large_table,
    overhead_table,
    program_tables,
    transform_tables,
    wins_table,
)
from footprint import footprint_table, graph_size_table
from libraries import JAX, PACKAGES, PYTORCH
from race import Plan
from scaling import scaling_table
from sweep import sweep_table
from tables import Table, as_markdown, as_text

GROUPS = ["overhead", "program", "transforms", "large", "copies", "sweep", "ablation"]
GROUPS += ["footprint", "graphs", "scaling", "cuda"]
PEER_PACKAGES = list(dict.fromkeys(PACKAGES.values()))


def cpu_model() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_counts(text: str) -> list[int]:
    if not all(count.isdecimal() and int(count) > 0 for count in text.split(",")):
        raise argparse.ArgumentTypeError(f"expected positive counts such as 1,4, not {text!r}")
    return [int(count) for count in text.split(",")]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, known = parser.add_argument, ", ".join(GROUPS)
    add("groups", nargs="*", metavar="group", help=f"any of {known} (default: all)")
    add(
        "--threads",
        type=thread_counts,
        default=sorted({1, core_count()}),
        metavar="N,...",
        help="thread counts for the group 'large' (default: 1 and all cores)",
    )
    add(
        "--peers",
        type=lambda text: text.split(","),
        default=[package for package in PEER_PACKAGES if libraries.is_installed(package)],
        metavar="NAME,...",
        help=f"any of {', '.join(PEER_PACKAGES)} (default: those installed)",
    )
    add("--plot", type=Path, metavar="FILE.svg", help="draw the group 'sweep'")
    add("--markdown", action="store_true", help="print the tables as Markdown")
    add("--quick", action="store_true", help="only check that everything runs, at small sizes")
    options = parser.parse_args()

    options.groups = options.groups or GROUPS
    for group in options.groups:
        if group not in GROUPS:
            parser.error(f"unknown group {group!r}: choose from {known}")
    for package in options.peers:
        if package not in PEER_PACKAGES:
            parser.error(f"unknown peer {package!r}: choose from {', '.join(PEER_PACKAGES)}")
        if not libraries.is_installed(package):
            parser.error(f"{package} is not installed")
    if options.plot and not ("sweep" in options.groups and "torch" in options.peers):
        parser.error("--plot needs the group 'sweep' and PyTorch")
    if options.plot and not options.plot.parent.is_dir():
        parser.error(f"--plot: there is no folder {options.plot.parent}")
    return options


def print_conditions(plan: Plan) -> None:
    print(f"{cpu_model()}, {core_count()} cores.")
    print(", ".join([f"Python {platform.python_version()}", *libraries.versions(plan.peers)]) + ".")
    if absent := [package for package in PEER_PACKAGES if not libraries.is_installed(package)]:
        print(f"Not installed: {', '.join(absent)}. The extra `bench` has every peer.")
    exception = "; JAX keeps its own default" if JAX in plan.peers else ""
    print(f"One thread unless stated{exception}. A ratio above 1 means that varlib is faster.")
    if plan.quick:
        print("This is a quick run, whose times mean nothing.", flush=True)
    else:
        print(f"The best of {plan.rounds} rounds, or of fewer where they take seconds.", flush=True)


def measure_tables(plan: Plan, options: argparse.Namespace) -> Iterator[Table]:
    groups = options.groups
    if "overhead" in groups:
        yield overhead_table(plan)
    if "program" in groups:
        yield from program_tables(plan)
    if "transforms" in groups:
        yield from transform_tables(plan)
    if "large" in groups:
        yield large_table(plan, options.threads)
    if "copies" in groups:
        yield copies_table(plan)
    if "sweep" in groups and PYTORCH in plan.peers:
        yield sweep_table(plan, options.plot)
    elif "sweep" in groups:
        print("\nThe sweep is left out, since it needs PyTorch.")
    if "ablation" in groups:
        yield ablation_table(plan)
    if "footprint" in groups:
        yield footprint_table(plan)
    if "graphs" in groups:
        yield graph_size_table(plan)
    if "scaling" in groups:
        yield scaling_table(plan)


def report_cuda(markdown: bool) -> None:
    """This is no race between libraries, so it has a report of its own."""
    print("\n```text" if markdown else "", end="")
    importlib.import_module("cuda_host").report()
    print("```\n" if markdown else "", end="")


def main() -> None:
    options = parse_options()
    plan = Plan([peer for peer in PACKAGES if PACKAGES[peer] in options.peers], options.quick)
    render = as_markdown if options.markdown else as_text
    print_conditions(plan)
    results = []
    for table in measure_tables(plan, options):
        print(f"\n{render(table)}", flush=True)
        results += table.results
    if "cuda" in options.groups:
        report_cuda(options.markdown)
    if results:
        print(f"\n{render(wins_table(results))}")


if __name__ == "__main__":
    main()
