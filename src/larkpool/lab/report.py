"""The demo's results, as a table and as a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# By IP version, TCP's payload in a full Ethernet frame: the most that a job can see of its rate.
TCP_SHARES = {4: 1448 / 1514, 6: 1428 / 1514}
TCP_SHARE = TCP_SHARES[4]
BAR_WIDTH = 24
COLOURS = {"upload": "#0072b2", "download": "#e69f00"}


@dataclass(frozen=True)
class Measurement:
    """Rates are in Mbit/s."""

    job: str
    host: str
    direction: str
    requested: int
    measured: float
    each_second: list[float]


def table(measurements: Sequence[Measurement]) -> str:
    top = max(max(each.requested, each.measured) for each in measurements)
    lines = [f"{'Job':<6}{'Host':<6}{'Direction':<10}{'Requested':>10}{'Measured':>10}{'Share':>8}"]
    for each in measurements:
        bar = "█" * round(each.measured / top * BAR_WIDTH)
        lines.append(
            f"{each.job:<6}{each.host:<6}{each.direction:<10}{each.requested:>10}{each.measured:>10.2f}"
            f"{each.measured / each.requested:>8.1%}  {bar.ljust(round(each.requested / top * BAR_WIDTH), '░')}"
        )
    lines.append(f"\nRates are in Mbit/s. Headers count against a rate, so TCP's payload tops out at {TCP_SHARE:.1%}.")
    if any(each.measured < 0.9 * each.requested for each in measurements):
        lines.append("Some jobs fell short. In the lab a process forwards every packet, so a busy machine slows them.")
    return "\n".join(lines)


def plot(measurements: Sequence[Measurement], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.5), dpi=130, layout="constrained")
    figure.suptitle("Bandwidth of HTCondor jobs, requested and measured", fontweight="bold")
    totals, seconds = figure.subplots(1, 2, sharey=True)
    rates = sorted({each.requested for each in measurements})
    totals.bar(range(len(rates)), rates, 0.84, color="0.88", label="requested")
    for offset, (direction, colour) in zip((-0.2, 0.2), COLOURS.items(), strict=True):
        chosen = [each for each in measurements if each.direction == direction]
        places = [rates.index(each.requested) + offset for each in chosen]
        bars = totals.bar(places, [each.measured for each in chosen], 0.36, color=colour, label=f"measured {direction}")
        totals.bar_label(bars, fmt="%.1f", fontsize=9)
        for each in chosen:
            seconds.plot(range(1, len(each.each_second) + 1), each.each_second, ".-", color=colour)
    for rate in rates:
        seconds.axhline(rate, color="0.6", linestyle="--", linewidth=1)
    totals.set_xticks(range(len(rates)), [str(rate) for rate in rates])
    totals.set(title=f"Whole transfer (TCP tops out at {TCP_SHARE:.1%})", xlabel="request_bandwidth", ylabel="Mbit/s")
    totals.legend(frameon=False)
    seconds.set(title="Each second (dashed: requested)", xlabel="Seconds into the transfer")
    save(figure, path)


def save(figure: Any, path: Path) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
