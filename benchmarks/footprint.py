"""Import time, resident memory, and the cost per op as a graph grows."""

from pathlib import Path

from cases import chain
from isolation import run_python
from libraries import PYTORCH, VARLIB
from race import Plan, race
from tables import Table, format_ratio, format_time

MODULES = {VARLIB: "varlib", PYTORCH: "torch"}
STATM = "/proc/self/statm"

# Each probe has an interpreter to itself that has imported nothing else.
IMPORT = """
from time import perf_counter
start = perf_counter()
import {module}
print(perf_counter() - start)
"""
GROWTH = """
import os
import {module} as lib

def resident():
    with open({statm!r}) as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

y, b = lib.ones(4, requires_grad=True), lib.ones(4)
y = y * b  # an op's first use loads code, which is no part of its cost
kept = [None] * {count}
before = resident()
for i in range({count}):
    {statement}
print((resident() - before) / {count})
"""
GROWING = {
    "resident bytes per 4-float Variable": "kept[i] = lib.ones(4)",
    "resident bytes per recorded op": "y = y * b",
}


def footprint_table(plan: Plan) -> Table:
    names = [VARLIB, *plan.only(PYTORCH).peers]
    turns, count = (1, 20_000) if plan.quick else (5, 300_000)

    def probe(source: str, **fields: object) -> list[float]:
        programs = [source.format(module=MODULES[name], **fields) for name in names]
        return [float(run_python(["-c", program])) for program in programs]

    def ratios(values: list[float]) -> list[str]:
        return [format_ratio(theirs / values[0]) for theirs in values[1:]]

    seconds = [min(times) for times in zip(*(probe(IMPORT) for _ in range(turns)), strict=True)]
    rows = [["import", *map(format_time, seconds), *ratios(seconds)]]
    if Path(STATM).exists():
        for title, statement in GROWING.items():
            sizes = probe(GROWTH, statm=STATM, count=count, statement=statement)
            rows.append([title, *(f"{size:.0f}" for size in sizes), *ratios(sizes)])
    return Table("Footprint", ["", *names, *(f"vs {peer}" for peer in names[1:])], rows)


def graph_size_table(plan: Plan) -> Table:
    """A first graph has a column too: later ones may reuse its memory and spare the collector."""
    plan = plan.only(PYTORCH)
    lengths = [10**power for power in range(3, 5 if plan.quick else 7)]
    _, *results = race([chain(ops) for ops in [100, *lengths]], plan)  # 100 to load the code
    rows = [
        [
            f"{ops:,}",
            *(format_time(result.first_seconds(name) / ops) for name in result.seconds),
            *(format_time(seconds / ops) for seconds in result.seconds.values()),
            *(format_ratio(result.ratio(peer)) for peer in plan.peers),
        ]
        for ops, result in zip(lengths, results, strict=True)
    ]
    names = [VARLIB, *plan.peers]
    header = ["ops in the graph", *(f"{name}, first" for name in names)]
    header += [f"{name}, best" for name in names] + [f"vs {peer}" for peer in plan.peers]
    return Table("Cost per op, recorded, differentiated and freed", header, rows, results)
