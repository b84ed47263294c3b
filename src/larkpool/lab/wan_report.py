"""The outcomes of the WAN experiments, as a table and as a picture."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from larkpool.lab.experiments import JOB, Flow, Outcome
from larkpool.lab.report import BAR_WIDTH, COLOURS, TCP_SHARE, save

HEADING = f"  {'Queue':<7}{'Traffic':<30}{'Share':>6}{'Expected':>10}{'Measured':>10}{'Error':>8}"
_COLOURS = (*COLOURS.values(), "#009e73")
_SAMPLES_A_POINT = 4


def rows(outcome: Outcome) -> Iterator[tuple[str, str]]:
    """Each queue, and its line."""
    experiment = outcome.experiment
    for queue, share in experiment.shares.items():
        flows = outcome.of_queue(queue)
        parts = [f"{flow.label} {outcome.rate([flow]):.1f}" if len(flows) > 1 else flow.label for flow in flows]
        figures = f"{share:>6g}{experiment.expected(queue):>10.2f}{outcome.rate(flows):>10.2f}"
        yield queue, f"  {queue:<7}{' + '.join(parts):<30}{figures}{outcome.error(queue):>+8.1%}"


def table(outcomes: Sequence[Outcome]) -> str:
    top = max(share for outcome in outcomes for share in outcome.experiment.shares.values())
    lines = [HEADING]
    for outcome in outcomes:
        lines.append(outcome.experiment.title)
        for queue, line in rows(outcome):
            lines.append(f"{line}  {'█' * round(outcome.rate(outcome.of_queue(queue)) / top * BAR_WIDTH)}")
    lines.append(f"\nRates are in Mbit/s. Headers count against a share, so TCP's payload tops out at {TCP_SHARE:.1%}.")
    return "\n".join(lines)


def _curve(outcome: Outcome, flows: Sequence[Flow]) -> tuple[list[float], list[float]]:
    points = list(zip(outcome.times, outcome.delivered(flows), strict=True))[::_SAMPLES_A_POINT]
    steps = list(itertools.pairwise(points))
    return [(a[0] + b[0]) / 2 for a, b in steps], [(b[1] - a[1]) / (b[0] - a[0]) for a, b in steps]


def _draw(axes: Any, outcome: Outcome) -> None:
    experiment = outcome.experiment
    for (queue, share), colour in zip(experiment.shares.items(), _COLOURS, strict=False):
        flows = outcome.of_queue(queue)
        axes.axhline(experiment.expected(queue), color="0.6", linewidth=0.8)
        label = f"{queue}: {outcome.rate(flows):.2f} of {share:g}"
        axes.plot(*_curve(outcome, flows), color=colour, linewidth=2, label=label)
        for flow in flows if len(flows) > 1 else ():
            style = "--" if flow.kind == JOB else ":"
            axes.plot(*_curve(outcome, [flow]), style, color=colour, linewidth=1.2, label=f"its {flow.label}")
    axes.set(title=experiment.title, xlabel="Seconds (grey: the share, less headers)", ylabel="Mbit/s", xlim=0)
    axes.set_ylim(0, 1.15 * max(experiment.shares.values()))
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def plot(outcomes: Sequence[Outcome], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3 * len(outcomes)), dpi=100, layout="constrained")
    for axes, outcome in zip(figure.subplots(len(outcomes), squeeze=False).flat, outcomes, strict=True):
        _draw(axes, outcome)
    save(figure, path)
