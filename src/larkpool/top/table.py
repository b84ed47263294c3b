"""What ``sdn_info`` returns, as lines for a terminal."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.wording import harmless

Row = Mapping[str, Any]
_FIGURES = {"OUT", "IN", "GUARANTEE", "MAXIMUM", "DROPS", "STREAMS"}
_WIDEST_NAME, _MOST_SILENT_SHOWN = 32, 8


def _cells(character: str) -> int:
    return 0 if unicodedata.combining(character) else 1 + (unicodedata.east_asian_width(character) in "WF")


def _width(text: str) -> int:
    return sum(map(_cells, text))


def _cut(text: str, width: int | None) -> str:
    if width is None or _width(text) <= width:
        return text
    used = 0
    return "".join(each for each in text if (used := used + _cells(each)) <= width - 3) + "..."[:width]


def _rates(row: Row) -> dict[str, str]:
    return {side.upper(): "-" if (rate := row[f"rate_{side}"]) is None else f"{rate:.2f}" for side in ("out", "in")}


def _queue(row: Row) -> Row:
    drops = [count for side in ("out", "in") if (count := row[f"drops_{side}"]) is not None]
    shares = {"GUARANTEE": row.get("rate"), "MAXIMUM": row.get("max_rate")}
    names = {"QUEUE": row["name"], "SWITCH": row["switch"]}
    return {**names, **_rates(row), **shares, "DROPS": sum(drops) if drops else None}


def _sender(row: Row) -> Row:
    return {"HOST": row["host"], "USER": row["user"], "QUEUE": row["queue"], **_rates(row)}


def _job(row: Row) -> Row:
    return {"JOB": row["job"], **_sender(row), "RULES": "; ".join(row["rules"])}


def _transfer(row: Row) -> Row:
    return {"TRANSFER": row["service"], **_sender(row), "STREAMS": len(row["connections"]), "PATH": row["path"]}


def _columns(rows: Sequence[Row]) -> list[str]:
    """A heading, and a line for each row. Only the last column can be of any length."""
    if not rows:
        return []
    columns = []
    for number, title in enumerate(rows[0], 1):
        texts = [title, *("-" if row[title] in (None, "") else harmless(row[title]) for row in rows)]
        if title in _FIGURES or number < len(rows[0]):
            texts = [_cut(text, _WIDEST_NAME) for text in texts]
            widest = max(*map(_width, texts), 6 * (title in _FIGURES))
            gaps = [" " * (widest - _width(text)) for text in texts]
            texts = [gap + text if title in _FIGURES else text + gap for gap, text in zip(gaps, texts, strict=True)]
        columns.append(texts)
    return ["  ".join(cells) for cells in zip(*columns, strict=True)]


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _troubles(answer: Row) -> Iterator[str]:
    for switch in answer["switches"]:
        name = f"switch {switch['name']}"
        if not switch["in_step"]:
            yield f"{name} is not in step: {switch['problem'] or 'changes are on their way'}"
        if switch["flows_refused"]:
            reasons = "; ".join(dict.fromkeys(each["reason"] for each in switch["refused"]))
            yield f"{name} has refused {_count(switch['flows_refused'], 'flow')}: {reasons}"
        if lacking := switch["flows_without_room"]:
            yield f"{name} has no room for {_count(lacking, 'flow')} in its table of {switch['table_size']}"
    if silent := sorted(answer["hosts_silent"]):
        shown = ", ".join(silent[:_MOST_SILENT_SHOWN]) + ", ..." * (len(silent) > _MOST_SILENT_SHOWN)
        yield f"{_count(len(silent), 'silent host')}: {shown}"


def _shares(wanted: Sequence[int], room: int) -> list[int]:
    """Equal parts of the room, with what one doesn't need going to the others."""
    given = list(wanted)
    for done, index in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        given[index] = min(wanted[index], max(room, 0) // (len(wanted) - done))
        room -= given[index]
    return given


def frame(answer: Row, width: int | None = None, height: int | None = None) -> list[str]:
    """Given a screen's size, it leaves out the slowest rows and the ends of long lines."""
    counts = ", ".join(_count(answer[f"{kind}_count"], kind) for kind in ("job", "transfer"))
    lines = [f"Controller {answer['controller']}: {answer['hosts_reporting']} reporting, {counts}. Rates in Mbit/s."]
    lines = [*map(harmless, [*lines, *(f"! {trouble}" for trouble in _troubles(answer))])]
    # By whole percents of the busiest, so that idle queues keep their places.
    totals = [(row["rate_out"] or 0) + (row["rate_in"] or 0) for row in answer["queues"]]
    places = sorted(range(len(totals)), key=lambda index: -round(100 * totals[index] / max(*totals, 1)))
    tables = [
        ([_queue(answer["queues"][index]) for index in places], len(places)),
        ([*map(_job, answer["jobs"])], answer["job_count"]),
        ([*map(_transfer, answer["transfers"])], answer["transfer_count"]),
    ]
    tables = [(rows, count) for rows, count in tables if rows]
    wanted = [len(rows) + (count > len(rows)) for rows, count in tables]
    rooms = wanted if height is None else _shares(wanted, height - len(lines) - 2 * len(tables))
    for (rows, count), room in zip(tables, rooms, strict=True):
        shown = rows[: max(room - (count > room), 0)]
        lines += ["", *_columns(shown), *[f"... and {count - len(shown)} more"] * (count > len(shown))]
    return [_cut(line, width) for line in lines[:height]]
