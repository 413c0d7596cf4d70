"""Call all of varlib wrongly, and print each trial that crashes, hangs or half does its work."""

import argparse
import os
import random
import re
import sys

KINDS = ("arguments", "sizes", "meddling", "threads")


def kind_and_count(text):
    kind, _, count = text.partition("=")
    if kind not in KINDS:
        raise argparse.ArgumentTypeError(f"expected one of {', '.join(KINDS)}, not {kind!r}")
    return kind, float(count or 1)


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m misuse", description=__doc__)
    add = parser.add_argument
    add("plan", nargs="+", type=kind_and_count, metavar="KIND=N", help="N trials for each call")
    add("--seed", type=int, default=0)
    add("--only", default="", metavar="PATTERN", help="of the names of the calls to try")
    add("--trial", type=int, help="run only the one of this number, all else being the same")
    add("--slow", action="store_true", help="also print the trials that had to be interrupted")
    return parser.parse_args()


def run(kind, per_call, options):
    from . import calls, meddling, mutations, supervisor

    classes = mutations.Mutant, mutations.Vast, meddling.Meddled, meddling.Raced
    chosen = [call for call in calls.all_calls() if re.search(options.only, call.name)]

    def trial_at(index):
        index = index if options.trial is None else options.trial
        rng = random.Random(options.seed << 40 | index)
        call = chosen[min(int((index + rng.random()) / per_call), len(chosen) - 1)]
        return classes[KINDS.index(kind)].draw(mutations.vary_kind(call, rng), rng)

    count = int(len(chosen) * per_call) if options.trial is None else 1
    outcomes = supervisor.supervise(trial_at, count, ("FAULT", *["interrupted"] * options.slow))
    names = len({call.name for call in chosen})
    print(f"{kind}={per_call}: {count} trials over {names} callables,", dict(outcomes), flush=True)
    return "FAULT" not in outcomes


def main():
    options = parse_options()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its threads do not survive a fork
    os.environ.setdefault("VARLIB_OBJECT_POOL", "0")  # only a new object starts a collection
    sys.exit(not all([run(kind, per_call, options) for kind, per_call in options.plan]))


if __name__ == "__main__":
    main()
