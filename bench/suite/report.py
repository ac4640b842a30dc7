"""Results as a Markdown table and as a plot."""

from dataclasses import dataclass

PLACEMENTS = ("near", "far")  # of the two cores: sharing a cache, or not


@dataclass
class Result:
    work: str
    cores: str
    runs: list[list[float]]  # the figure of each: ours, then the reference's
    unit: str
    figure: float
    reference: str | None
    reference_figure: float | None
    ratio: float | None  # above 1, we are the faster
    target: float | None
    met: bool | None


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def by_row(results: list[Result]) -> list[dict[str, Result]]:
    """Each row's results, by placement."""
    rows: dict[tuple[str, str, str | None], dict[str, Result]] = {}
    for result in results:
        rows.setdefault((result.work, result.unit, result.reference), {})[result.cores] = result
    return list(rows.values())


def figure_cells(result: Result | None) -> list[str]:
    if not result:
        return ["", ""]
    figures = filter(None, map(number, (result.figure, result.reference_figure)))
    verdict = {True: "met", False: "**missed**", None: ""}[result.met]
    return [" / ".join(figures), f"{number(result.ratio)} {verdict}".strip()]


def cells(row: dict[str, Result], placements: list[str]) -> list[str]:
    first = next(iter(row.values()))
    bound = "at least" if first.reference else "at most"
    return [first.work, first.unit, first.reference or "",
            "" if first.target is None else f"{bound} {number(first.target)}",
            *(cell for name in placements for cell in figure_cells(row.get(name)))]


def table(results: list[Result]) -> str:
    placements = [name for name in PLACEMENTS if any(result.cores == name for result in results)]
    heading = ["Work", "Unit", "Beside", "Target",
               *(cell for name in placements for cell in (f"Cores {name}", "Ratio"))]
    rows = [heading, *(cells(row, placements) for row in by_row(results))]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def plot(results: list[Result], path: str) -> None:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams["svg.fonttype"] = "none"
    shown = by_row([result for result in results if result.ratio and " at " not in result.unit])
    figure = Figure(figsize=(11, 1 + 0.22 * len(shown)), layout="constrained")
    panels = dict(zip(PLACEMENTS, figure.subplots(ncols=2, sharex=True, sharey=True)))
    colours = {True: "seagreen", False: "indianred", None: "slategray"}
    labels = {}
    for place, row in enumerate(shown):
        for cores, result in row.items():
            labels[place] = f"{result.work} / {result.reference}"
            panels[cores].plot([1, result.ratio], [place, place], color=colours[result.met],
                               linewidth=7, solid_capstyle="butt")
            if result.target:
                panels[cores].plot(result.target, place, "k|", markersize=11)
    for cores, axes in panels.items():
        axes.set_title(f"cores {cores}")
        axes.set_yticks(list(labels), labels.values())
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.axvline(1, color="black", linewidth=0.5)
        axes.set_ylim(len(shown), -1)
    figure.supxlabel("speed as a multiple of the reference; | marks the target")
    figure.savefig(path, metadata={"Date": None})
