"""One function for each program that is timed. Each returns its figures by unit."""

import json
import os
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from processes import BUILD, CPUS, METAROCE, Failure, run, run_pair

Figures = dict[str, float]

RUN_S = 0.3
VDEV_ENDS = ("fd00:be::1", "fd00:be::2")
UDP_ENDS = ("127.0.0.2", "127.0.0.3")
OVER_TCP = {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}
MPI_TCP = "--mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo"
MPI_UCX = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=rc_v,self"


@dataclass(frozen=True)
class Probe:
    """Equal probes are run once for all the rows of a group."""

    name: str
    function: Callable[..., Figures]
    arguments: tuple[object, ...]

    def __call__(self) -> Figures:
        return self.function(*self.arguments)


def probe(name: str, function: Callable[..., Figures], *arguments: object) -> Probe:
    return Probe(name, function, arguments)


def cache_line_ns() -> float:
    return float(run([str(BUILD / "bench/distance/distance")]))


def last_row(output: str) -> list[float]:
    for line in reversed(output.splitlines()):
        try:
            if len(row := [float(word) for word in line.split()]) >= 5:
                return row
        except ValueError:
            continue
    raise Failure(f"no figures in: {output[-300:]}")


def rates(size: int, mpps: float) -> Figures:
    return {"M/s": mpps, "Gbit/s": mpps * size * 8 / 1000}


def by_direction(size: int, mpps: Iterable[float]) -> Figures:
    """The ends of a vdev pair are unequal, so each direction has a median of its own."""
    return {f"{unit}#{direction}": figure
            for direction, rate in enumerate(mpps) for unit, figure in rates(size, rate).items()}


@cache
def bytes_per_run() -> int:
    """What this machine forwards in RUN_S. The cores are more likely to move in a longer run."""
    return int(forward(4096, 65536, "one-way")["slower"]["gbps"] * 1e9 / 8 * RUN_S)


def messages_for(size: int) -> int:
    """perftest needs whole batches of 32 posts, and of 100 completions."""
    count = bytes_per_run() // (size + 700)
    return count // 800 * 800 or max(256, count)


def perftest(command: str, ends: tuple[str, str], settings: str,
             pinned: bool = True) -> list[float]:
    env = {f"METAROCE_{key.upper()}": value
           for key, _, value in (setting.partition("=") for setting in settings.split())}
    server, client = ({**env, "METAROCE_ADDRESS": end} for end in ends)
    return last_row(run_pair([METAROCE, "run", *command.split(), "-F"], server, client, pinned))


def bandwidth(verb: str, size: int, options: str = "", settings: str = "") -> Figures:
    command = f"ib_{verb}_bw -s {size} -n {messages_for(size)} -N {options}"
    directions = [UDP_ENDS] if "driver=udp" in settings else [VDEV_ENDS, VDEV_ENDS[::-1]]
    return by_direction(size, (perftest(command, ends, settings)[4] for ends in directions))


def bandwidth_both_ways(size: int) -> Figures:
    """For a time. Given a count, one side ends first, and the sum of their rates is too high."""
    return rates(size, perftest(f"ib_write_bw -s {size} -D 1 -N -b", VDEV_ENDS, "")[4])


def latency(verb: str, options: str, pinned: bool) -> Figures:
    size = "" if verb == "atomic" else "-s 8"
    row = perftest(f"ib_{verb}_lat {size} -n 50000 {options}", VDEV_ENDS, "", pinned)
    return {"us": row[4], "p99/median": row[7] / row[4]}


def ucx(test: str, size: int) -> Figures:
    count = 30000 if test == "tag_lat" else max(256, bytes_per_run() // 3 // (size + 10000))
    command = f"ucx_perftest -t {test} -s {size} -n {count} -w {count // 20} -f"
    row = last_row(run_pair(command.split(), OVER_TCP, OVER_TCP))
    return {"us": row[1], **rates(size, row[-1] / 1e6)}


def forward(size: int, working_set: int, mode: str) -> Any:
    return json.loads(run([
        str(BUILD / "bench/forwarder/forwarder"), "--size", str(size), "--only", mode,
        "--working-set", str(working_set), "--cpus", ",".join(CPUS)]))


def limit(size: int, working_set: int, mode: str = "one-way") -> Figures:
    result = forward(size, working_set, mode)
    directions = ("to_vhost", "to_virtio") if mode == "one-way" else (mode,)
    return by_direction(size, (result[direction]["mpps"] for direction in directions))


def least_latency() -> Figures:
    return {"us": forward(8, 8, "latency")["latency_us"]}


def perf(options: str) -> Figures:
    command = [METAROCE, "perf", *options.split(), "--no-verify", "--json",
               "--duration", f"{RUN_S}s"]
    if "--threads" not in options:
        command += ["--cpus", ",".join(CPUS)]
    result = json.loads(run(command))["results"][0]
    return {"Gbit/s": result["gbps"], "M/s": result["mpps"], "us": result["time_us"]}


def control() -> Figures:
    result = json.loads(run([METAROCE, "run", str(BUILD / "bench/control/control")]))
    return {"bytes": result["idle_qp_bytes"], "us": result["qp_cycle_us"],
            "ms": result["register_gib_ms"], "% of a core": result["idle_cpu_percent"]}


def collective(library: str, operation: str, ranks: int, sizes: tuple[str, ...],
               pinned: bool = False) -> Figures:
    """Microseconds at each size, and their geometric mean."""
    mpirun = f"mpirun -np {ranks} --oversubscribe --bind-to {'hwthread' if pinned else 'none'}"
    mpirun += " --allow-run-as-root" * (os.geteuid() == 0)
    mpirun += " --mca mpi_yield_when_idle 1" * (ranks > len(CPUS))
    mpi = [str(BUILD / "bench/peers/mpi-peer"), operation, *sizes]
    gloo = [str(BUILD / "bench/peers/gloo-peer"), "--ranks", str(ranks), *["--bind"] * pinned]
    command = {
        "metaroce": [METAROCE, "coll", operation, "--ranks", str(ranks), "--json",
                     "--size", ",".join(sizes)],
        "mpi": [*mpirun.split(), *MPI_TCP.split(), *mpi],
        "mpi-verbs": [METAROCE, "run", *mpirun.split(), *MPI_UCX.split(), *mpi],
        "gloo": [*gloo, operation, *sizes],
        "gloo-verbs": [METAROCE, "run", *gloo, "--ibverbs", "metaroce0", operation, *sizes],
    }[library]
    times = [result["time_us"] for result in json.loads(run(command))["results"]]
    return with_mean({f"us at {size}": time for size, time in zip(sizes, times)})


def with_mean(times: Figures) -> Figures:
    return {**times, "us": statistics.geometric_mean(times.values())}


def faster_tcp_library(operation: str, ranks: int, sizes: tuple[str, ...]) -> Figures:
    mpi, gloo = (collective(library, operation, ranks, sizes) for library in ("mpi", "gloo"))
    return with_mean({unit: min(mpi[unit], gloo[unit]) for unit in mpi if unit != "us"})
