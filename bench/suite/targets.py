"""What is timed, beside what, and what it should reach. A group's probes run back to back."""

from dataclasses import dataclass

from probes import (Probe, bandwidth, bandwidth_both_ways, collective, control, faster_tcp_library,
                    latency, least_latency, limit, perf, probe, ucx)

KIB = 1024
MIB = KIB * KIB
SIZES = ("8", "4K", "64K", "1M", "64M")


@dataclass(frozen=True)
class Row:
    """With a reference, `target` is the least speed-up; without, the figure's upper bound."""

    work: str
    unit: str
    ours: Probe
    reference: Probe | None = None
    target: float | None = None


def stock(verb: str, size: int, options: str = "", settings: str = "") -> Probe:
    return probe("without it", bandwidth, verb, size, options, settings)


def forwarder(size: int, working_set: int, mode: str = "one-way") -> Probe:
    return probe("the limit", limit, size, working_set, mode)


def over_tcp(test: str, size: int) -> Probe:
    return probe(f"UCX {test}", ucx, test, size)


def bulk(name: str, size: int, of_limit: float | None, of_ucx: float | None) -> list[Row]:
    references = ((forwarder(4 * KIB, size), of_limit), (over_tcp("tag_bw", size), of_ucx))
    return [Row(f"{verb}, {name}", "Gbit/s", stock(verb, size), reference, target)
            for verb in ("write", "send", "read") for reference, target in references]


def small_messages() -> list[Row]:
    return [
        Row("write, 8 B", "M/s", stock("write", 8), over_tcp("tag_bw", 8), 15),
        Row("write, 8 B, -l 32", "M/s", stock("write", 8, "-l 32 -Q 32"), forwarder(8, 8), 0.7),
    ]


def latencies() -> list[Row]:
    def timed(verb: str, options: str = "", pinned: bool = True) -> Probe:
        return probe("", latency, verb, options, pinned)

    return [
        Row("send latency", "us", timed("send"), over_tcp("tag_lat", 8), 4),
        Row("send latency", "us", timed("send"), probe("the limit", least_latency)),
        Row("send latency, tail", "p99/median", timed("send"), target=3),
        Row("read round trip", "us", timed("read"), target=3),
        Row("atomic round trip", "us", timed("atomic"), target=3),
        Row("write latency", "us", timed("write", pinned=False), target=10),
        Row("write latency, one core a side", "us", timed("write")),
        Row("send latency, -e", "us", timed("send", "-e"), target=10),
    ]


def loss_and_order() -> list[Row]:
    def write(options: str = "", faults: str = "") -> Probe:
        return stock("write", MIB, options, faults and f"faults={faults}")

    strict = "--disable_pcie_relaxed"
    return [
        Row("1% loss", "Gbit/s", write("", "loss=1%"), write(), 0.95),
        Row("10% loss", "Gbit/s", write("", "loss=10%"), write(), 0.7),
        Row("strict order", "Gbit/s", write(strict), write(), 0.95),
        Row("strict order at 1% loss", "Gbit/s", write(strict, "loss=1%"), write("", "loss=1%"),
            0.85),
        Row("strict order at 5% reordering", "Gbit/s", write(strict, "reorder=5%"),
            write("", "reorder=5%")),
    ]


def variations(plain: str, unit: str, cases: dict[str, tuple[str, float | None]]) -> list[Row]:
    reference = probe("without it", perf, plain)
    return [Row(work, unit, probe("", perf, f"{plain} {options}"), reference, target)
            for work, (options, target) in cases.items()]


def control_path() -> list[Row]:
    figures = probe("", control)
    return [
        Row("memory of an idle QP", "bytes", figures, target=2048),
        Row("create, connect, destroy", "us", figures, target=50),
        Row("register 1 GiB", "ms", figures, target=10),
        Row("idle device", "% of a core", figures, target=1),
    ]


def own_collective(operation: str, ranks: int, has_target: bool = True) -> list[Row]:
    ours = probe("", collective, "metaroce", operation, ranks, SIZES)
    theirs = probe("MPI or Gloo on TCP", faster_tcp_library, operation, ranks, SIZES)
    work = f"{operation}, {ranks} ranks"
    if not has_target:
        return [Row(work, "us", ours, theirs)]
    return [Row(work, "us", ours, theirs, 2),
            *(Row(work, f"us at {size}", ours, theirs, 1) for size in SIZES)]


def hosted(name: str, library: str) -> list[Row]:
    def row(suffix: str, pinned: bool, target: float | None) -> Row:
        call = ("allreduce", 2, SIZES, pinned)
        return Row(f"{name} allreduce on our device{suffix}", "us",
                   probe("", collective, f"{library}-verbs", *call),
                   probe("itself on TCP", collective, library, *call), target)

    return [row("", True, 1.5), row(", unpinned", False, None)]


GROUPS: dict[str, list[Row]] = {
    "64k": bulk("64 KiB", 64 * KIB, 0.9, 2),
    "1m": bulk("1 MiB", MIB, 0.95, None),
    "4k": bulk("4 KiB", 4 * KIB, None, 5),
    "mtu": [Row("write, 64 KiB, MTU 1024", "Gbit/s", stock("write", 64 * KIB, "-m 1024"),
                forwarder(KIB, 64 * KIB), 0.8)],
    "rate": small_messages(),
    "latency": latencies(),
    "loss": loss_and_order(),
    "both": [Row("write, 64 KiB, both ways", "Gbit/s", probe("", bandwidth_both_ways, 64 * KIB),
                 forwarder(4 * KIB, 64 * KIB, "both"), 0.9)],
    "qps": variations("write --size 64K", "Gbit/s", {
        "4,096 active QPs": ("--qps 4096", 0.8),
        "1 active QP of 16,000": ("--qps 16000 --active 1", 0.98),
    }),
    "shapes": variations("send --size 64K", "Gbit/s", {
        "50,001 bytes": ("--size 50001", None),
        "unaligned": ("--offset 13", None),
        "7 scattered pieces": ("--sge 7", None),
        "512 MiB working set": ("--working-set 512M", None),
        "shared receive queue": ("--srq", None),
        "64 tags": ("--tags 64", None),
        "4 posting threads": ("--threads 4", None),
    }),
    "control": control_path(),
    "udp": [Row("write, 1 MiB, driver=udp", "Gbit/s", stock("write", MIB, "", "driver=udp"),
                over_tcp("ucp_put_bw", MIB), 2)],
    "gloo": hosted("Gloo", "gloo"),
    "mpi": hosted("Open MPI", "mpi"),
    **{f"{operation}-{ranks}": own_collective(operation, ranks)
       for operation in ("allreduce", "alltoall") for ranks in (2, 4)},
    "allreduce-8": own_collective("allreduce", 8, has_target=False),
}
