"""The tables that set varlib beside its peers case by case, and the cases that a peer wins."""

import math
import statistics
from dataclasses import replace

from cases import copy_cases, large_cases, program_cases, tiny_cases, transform_cases
from libraries import COMPILED, JAX, JAX_JIT, NUMPY, PYTORCH, VARLIB
from race import Plan, Result, race
from tables import Table, format_ratio, format_time


def headings(plan: Plan) -> list[str]:
    return [VARLIB, *(f"vs {peer}" for peer in plan.peers)]


def cells(result: Result, plan: Plan) -> list[str]:
    ratios = [format_ratio(result.ratio(peer)) for peer in plan.peers]
    return [format_time(result.seconds[VARLIB]), *ratios]


def mean_cells(results: list[Result], plan: Plan) -> list[str]:
    """For each peer, over the cases that it ran."""
    columns = [[r.ratio(peer) for r in results if peer in r.seconds] for peer in plan.peers]
    return ["", *(format_ratio(statistics.geometric_mean(c) if c else None) for c in columns)]


def ratios_table(title: str, results: list[Result], plan: Plan) -> Table:
    rows = [[result.name, *cells(result, plan)] for result in results]
    rows.append(["geometric mean", *mean_cells(results, plan)])
    return Table(title, ["", *headings(plan)], rows, results)


def overhead_table(plan: Plan) -> Table:
    return ratios_table("Per call, tiny tensors", race(tiny_cases(), plan), plan)


def program_tables(plan: Plan) -> list[Table]:
    results = race(program_cases(plan.quick), replace(plan, peers=[COMPILED, *plan.peers]))
    return [
        ratios_table("Whole programs", results, plan),
        compiled_table("Compiled", results, plan),
    ]


def transform_tables(plan: Plan) -> list[Table]:
    plan = plan.only(PYTORCH, JAX, JAX_JIT)
    results = race(transform_cases(plan.quick), replace(plan, peers=[COMPILED, *plan.peers]))
    return [
        ratios_table("Transforms", results, plan),
        compiled_table("Compiled transforms", results, plan),
    ]


def compiled_table(title: str, results: list[Result], plan: Plan) -> Table:
    """The same runs, seen from varlib.compile."""
    others = [VARLIB, *plan.only(PYTORCH, JAX_JIT).peers]
    compilers = [COMPILED, *plan.only(JAX_JIT).peers]
    ratios = [[r.seconds[other] / r.seconds[COMPILED] for other in others] for r in results]
    rows = [
        [
            result.name,
            format_time(result.seconds[COMPILED]),
            *map(format_ratio, row),
            *(format_time(result.set_up_seconds[name]) for name in compilers),
        ]
        for result, row in zip(results, ratios, strict=True)
    ]
    means = [format_ratio(statistics.geometric_mean(c)) for c in zip(*ratios, strict=True)]
    rows.append(["geometric mean", "", *means, *[""] * len(compilers)])
    header = ["", COMPILED, "vs eager", *(f"vs {peer}" for peer in others[1:])]
    return Table(title, header + [f"{name} set-up" for name in compilers], rows)


def large_table(plan: Plan, thread_counts: list[int]) -> Table:
    plan, cases = plan.only(PYTORCH, NUMPY), large_cases(plan.quick)
    header, everything = [""], []
    rows = [[case.name] for case in cases] + [["geometric mean"]]
    for threads in thread_counts:
        label = f"{threads} thread{'s' * (threads > 1)}"
        results = race(cases, plan, threads)
        header += [f"{VARLIB}, {label}", *headings(plan)[1:]]
        block = [*(cells(result, plan) for result in results), mean_cells(results, plan)]
        rows = [row + more for row, more in zip(rows, block, strict=True)]
        everything += [replace(result, name=f"{result.name}, {label}") for result in results]
    return Table("Large tensors", header, rows, everything)


def copies_table(plan: Plan) -> Table:
    plan = plan.only(PYTORCH, NUMPY)
    results = race(copy_cases(plan.quick), plan)
    rows = [[result.name, *cells(result, plan)] for result in results]
    return Table("Copies", ["", *headings(plan)], rows, results)


def wins_table(results: list[Result]) -> Table:
    """Every case in which a peer beat varlib's quicker form, the widest margin first."""
    wins = [(r, peer) for r in results for peer in r.seconds if r.seconds[peer] < r.best_of_varlib]
    rows = []
    for result, peer in sorted(wins, key=lambda w: w[0].seconds[w[1]] / w[0].best_of_varlib):
        ours, theirs = result.best_of_varlib, result.seconds[peer]
        times = [format_time(ours), format_time(theirs), f"{ours / theirs:.2f}"]
        calls = math.ceil(result.set_up_seconds.get(peer, 0) / (ours - theirs))
        rows.append([result.name, peer, *times, f"{calls:,}" if peer == JAX_JIT else ""])
    header = ["", "peer", VARLIB, "the peer", "times faster", "calls to repay compiling"]
    width = len(header) - all(peer != JAX_JIT for _, peer in wins)
    rows = [row[:width] for row in rows] or [["none in this run"] + [""] * (width - 1)]
    return Table("Where a peer wins", header[:width], rows)
