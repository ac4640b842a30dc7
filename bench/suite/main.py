"""Times metaroce beside its peers and its limit, alternating, and reports medians."""

import argparse
import dataclasses
import itertools
import json
import sys
import time
from statistics import median

from probes import Figures, Probe, cache_line_ns
from processes import Failure
from report import PLACEMENTS, Result, plot, table
from targets import GROUPS, Row

Samples = dict[Probe, list[Figures]]

NEAR_NS = 120  # a cache line takes less between cores that share a cache
PATIENCE = 4
UNDISTURBED = 0.8  # of the best near rate; far ones reach 0.7 on some CPUs


def placement() -> str:
    return "near" if cache_line_ns() < NEAR_NS else "far"


def await_placement(wanted: str, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if placement() == wanted:
            return True
        time.sleep(0.2)
    return False


def measure(rows: list[Row], rounds: int, wait_s: float) -> dict[str, Samples]:
    """A hypervisor moves the cores, so only runs from the same placement of them are compared."""
    probes = dict.fromkeys(probe for row in rows for probe in (row.ours, row.reference) if probe)
    samples: dict[str, Samples] = {name: {probe: [] for probe in probes} for name in PLACEMENTS}
    most_runs = PATIENCE * rounds * len(probes)

    here = placement()
    for runs in itertools.count():
        enough = rounds if runs < most_runs else 1
        lacking = [name for name in samples if min(map(len, samples[name].values())) < enough]
        if here not in lacking:
            if not lacking or not await_placement(lacking[0], wait_s):
                break
            here = lacking[0]
        probe = min(probes, key=lambda probe: len(samples[here][probe]))
        figures = probe()
        before, here = here, placement()
        if before == here or runs >= 2 * most_runs:
            samples[here][probe].append(figures)
    return {name: taken for name, taken in samples.items() if name not in lacking}


def summarise(row: Row, cores: str, samples: Samples) -> Result:
    def typical(runs: list[float]) -> float:
        """The cores can also move apart and back within a run."""
        if cores == "far" or not row.unit.endswith("/s"):
            return median(runs)
        return median(rate for rate in runs if rate >= UNDISTURBED * max(runs))

    def runs_of(probe: Probe) -> list[float]:
        """In the slower direction, where there are two."""
        keys = [key for key in samples[probe][0] if key.partition("#")[0] == row.unit]
        return min(([figures[key] for figures in samples[probe]] for key in keys), key=typical)

    runs = [runs_of(probe) for probe in (row.ours, row.reference) if probe]
    ours = typical(runs[0])
    if not row.reference:
        met = None if row.target is None else ours <= row.target
        return Result(row.work, cores, runs, row.unit, ours, None, None, None, row.target, met)
    theirs = typical(runs[1])
    ratio = theirs / ours if row.unit.startswith("us") else ours / theirs
    met = None if row.target is None else ratio >= row.target
    return Result(row.work, cores, runs, row.unit, ours, row.reference.name, theirs, ratio,
                  row.target, met)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of: {' '.join(GROUPS)}")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each program (3)")
    parser.add_argument("--wait", type=float, default=0, metavar="SECONDS",
                        help="for a hypervisor to move the cores, to time both placements (0)")
    parser.add_argument("--json", metavar="FILE", help="also write the results as JSON")
    parser.add_argument("--plot", metavar="FILE.svg", help="also draw them")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.groups if name not in GROUPS]:
        parser.error(f"no such group: {', '.join(unknown)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    results: list[Result] = []
    status = 0
    for name in arguments.groups or GROUPS:
        print(f"timing {name}", file=sys.stderr)
        try:
            measured = measure(GROUPS[name], arguments.rounds, arguments.wait)
        except Failure as failure:
            print(f"{name} failed: {failure}", file=sys.stderr)
            status = 1
            continue
        results += [summarise(row, cores, samples)
                    for row in GROUPS[name] for cores, samples in measured.items()]
    print(table(results))
    if arguments.json:
        with open(arguments.json, "w") as file:
            json.dump({"results": [dataclasses.asdict(row) for row in results]}, file, indent=1)
    if arguments.plot:
        plot(results, arguments.plot)
    return status


if __name__ == "__main__":
    sys.exit(main())
