"""The queues of one Open vSwitch port: what was asked for, what is there, and the transaction between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ansible_collections.larkpool.htcondor.plugins.module_utils import ovsdb, wan_bridge
from ansible_collections.larkpool.htcondor.plugins.module_utils.ovsdb import (
    OWNER,
    Operation,
    from_map,
    from_set,
    to_map,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import parse_rate, to_mbit, wraps

COLUMNS = {
    "Open_vSwitch": ["ovs_version"],
    "Port": ["_uuid", "name", "qos", "interfaces", "external_ids"],
    "Interface": ["_uuid", "link_speed", "type"],
    "QoS": ["_uuid", "_version", "type", "other_config", "queues", "external_ids"],
    "Queue": ["_uuid", "other_config", "external_ids"],
}
_TAG = {OWNER: "ovs_qos"}
_LAST_QUEUE = 0xEFFF
_MAX_BURST = 2**30
Row = dict[str, Any]
Config = dict[str, str]


class Qos(NamedTuple):
    """The ``other_config`` of a QoS row and of its queues."""

    port: Config
    queues: dict[int, Config]

    def describe(self) -> dict[str, Any]:
        """In the module's own terms: Mbit/s and bytes."""

        def terms(config: Config) -> dict[str, Any]:
            numbers = {key.replace("-", "_"): int(value) for key, value in config.items() if value.isdigit()}
            return {
                key: to_mbit(value) if key.endswith("rate") else value // 8 if key == "burst" else value
                for key, value in numbers.items()
            }

        queues = [{"id": number, **terms(config)} for number, config in sorted(self.queues.items())]
        return {**terms(self.port), "queues": queues}


def _rate(value: object, label: str) -> int | None:
    try:
        rate = None if value is None else parse_rate(value)
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from error
    if rate is not None and rate < 8 and not label.endswith("min_rate"):
        raise ValueError(f"{label} is {value}, which Open vSwitch takes for no limit: leave it out, or give a rate")
    return rate


def wanted_qos(max_rate: object, queues: Sequence[Mapping[str, Any]], link_speed: int | None, version: str) -> Qos:
    """Refuses what Open vSwitch would silently turn into something else."""
    total = _rate(max_rate, "max_rate") or link_speed
    if not total:
        raise ValueError("the port's link reports no speed: set max_rate")
    if wraps(total, version):
        raise ValueError(f"Open vSwitch {version} can't shape above 34 Gbit/s: set a lower max_rate, or upgrade to 3.2")
    configs: dict[int, Config] = {}
    for queue in queues:
        number, label = queue["id"], f"queue {queue['id']}"
        least = _rate(queue.get("min_rate"), f"{label}: min_rate") or 0
        most = _rate(queue.get("max_rate"), f"{label}: max_rate") or total
        # OVS's own default is one frame, which a fast queue outruns whenever a timer is late.
        burst, priority = queue.get("burst") or most // 8000, queue.get("priority") or 0
        for wrong, reason in (
            (not 0 <= number <= _LAST_QUEUE, f"ids run from 0 to {_LAST_QUEUE}"),
            (number in configs, "it is listed twice"),
            (max(least, most) > total, f"its rate is above the port's {to_mbit(total)} Mbit/s: raise max_rate"),
            (least > most, "min_rate is above max_rate"),
            (not 0 <= priority <= 7, "priority runs from 0, served first, to 7"),
            (not 0 <= burst <= _MAX_BURST, "burst is at most 1 GB"),
        ):
            if wrong:
                raise ValueError(f"{label}: {reason}")
        config = {"min-rate": least, "max-rate": most, "burst": burst * 8, "priority": priority}
        configs[number] = {key: str(value) for key, value in config.items()}
    promised = sum(int(config["min-rate"]) for config in configs.values())
    if promised > total:
        raise ValueError(
            f"the queues' min_rate add up to {to_mbit(promised)} Mbit/s, and the port has {to_mbit(total)}"
        )
    return Qos({"max-rate": str(total)}, configs)


def _owner(row: Row) -> str | None:
    return from_map(row["external_ids"]).get(OWNER)


def _is(row: Row) -> list[Any]:
    return ["_uuid", "==", row["_uuid"]]


def _unchanged(table: str, row: Row, column: str) -> Operation:
    """Fails the transaction if someone has changed this since it was read."""
    expected = {"columns": [column], "until": "==", "rows": [{column: row[column]}], "timeout": 0}
    return {"op": "wait", "table": table, "where": [_is(row)], **expected}


class PortQos:
    """One port in a snapshot of the database, which has the rows of `COLUMNS`."""

    def __init__(self, rows: Mapping[str, list[Row]], name: str) -> None:
        self._rows, self._name = rows, name
        self._by_id = {row["_uuid"][1]: row for table in ("Interface", "QoS", "Queue") for row in rows[table]}
        self._port = next((row for row in rows["Port"] if row["name"] == name), None)
        self._qos = next(iter(self._follow(self._port["qos"])), None) if self._port else None
        owners = [_owner(row) for row in (self._port, self._qos) if row]
        if wan_bridge.BRIDGE in owners:
            raise ValueError(f"{name} belongs to Larkpool's WAN switch: change a project's queue with wan_queue")
        if "agent" in owners:
            raise ValueError(f"{name} belongs to Larkpool's node agent: change a job's queue with job_queue")
        self._ours = self._qos if self._qos and _owner(self._qos) == "ovs_qos" else None
        queues = {n: self._by_id[ref[1]] for n, ref in from_map(self._ours["queues"]).items()} if self._ours else {}
        self._queues = {number: row for number, row in queues.items() if _owner(row) == "ovs_qos"}
        self._guests = {number: row["_uuid"] for number, row in queues.items() if number not in self._queues}

    def _follow(self, references: Any) -> list[Row]:
        return [self._by_id[reference[1]] for reference in from_set(references)]

    def current(self) -> Qos | None:
        if not self._ours:
            return None
        queues = {number: from_map(row["other_config"]) for number, row in self._queues.items()}
        return Qos(from_map(self._ours["other_config"]), queues)

    def plan(self, max_rate: object, queues: Sequence[Mapping[str, Any]]) -> Qos:
        if not self._port:
            raise ValueError(f"Open vSwitch has no port {self._name}")
        if self._qos and not self._ours:
            raise ValueError(
                f"{self._name} has a QoS that ovs_qos did not make: to replace it, first run"
                f" ovs-vsctl clear port {self._name} qos"
            )
        interfaces = self._follow(self._port["interfaces"])
        if kinds := {row["type"] for row in interfaces} - {"", "system", "internal", "tap", "afxdp"}:
            raise ValueError(f"{self._name} is of type {min(kinds)}, and only a kernel device can have these queues")
        speed = min((speed for row in interfaces for speed in from_set(row["link_speed"]) if speed), default=None)
        version = next(iter(from_set(self._rows["Open_vSwitch"][0]["ovs_version"])), "0.0")
        wanted = wanted_qos(max_rate, queues, speed, version)
        if taken := sorted(wanted.queues.keys() & self._guests.keys()):
            raise ValueError(f"queue {taken[0]} on {self._name} was made by someone else: choose another id")
        return wanted

    def remainder(self) -> Qos | None:
        """What must stay when the module's queues go: the queues of others need their QoS row."""
        current = self.current()
        return Qos(current.port, {}) if current and self._guests else None

    def operations(self, wanted: Qos | None) -> list[Operation]:
        """The change, and the removal of this module's rows that nothing refers to, as after ``del-port``."""
        # Rows that another port or QoS shares stay.
        used = {ref[1] for port in self._rows["Port"] if port is not self._port for ref in from_set(port["qos"])}
        if self._qos and (wanted or not self._ours):
            used.add(self._qos["_uuid"][1])
        operations: list[Operation] = []
        for row in self._rows["QoS"]:
            if _owner(row) == "ovs_qos" and row["_uuid"][1] not in used:
                operations.append(ovsdb.delete("QoS", _is(row)))
            elif not (row is self._ours and wanted):
                used.update(reference[1] for reference in from_map(row["queues"]).values())
        if wanted:
            used.update(row["_uuid"][1] for number, row in self._queues.items() if number in wanted.queues)
        for row in self._rows["Queue"]:
            if _owner(row) == "ovs_qos" and row["_uuid"][1] not in used:
                operations.append(ovsdb.delete("Queue", _is(row)))
        if self._port and (wanted != self.current() or (self._ours and self._ours["type"] != "linux-htb")):
            operations += [_unchanged("Port", self._port, "qos"), *self._change(self._port, wanted)]
        return operations

    def _change(self, port: Row, wanted: Qos | None) -> list[Operation]:
        if not wanted:
            return [ovsdb.update("Port", {"qos": ovsdb.to_set([])}, _is(port))]
        operations, references = [], dict(self._guests)
        for number, config in wanted.queues.items():
            row: Row = {"other_config": to_map(config)}
            if present := self._queues.get(number):
                references[number] = present["_uuid"]
                operations.append(ovsdb.update("Queue", row, _is(present)))
            else:
                references[number] = ["named-uuid", f"queue{number}"]
                operations.append(ovsdb.insert("Queue", f"queue{number}", {**row, "external_ids": to_map(_TAG)}))
        row = {"type": "linux-htb", "other_config": to_map(wanted.port), "queues": to_map(references)}
        if self._ours:
            return [_unchanged("QoS", self._ours, "_version"), *operations, ovsdb.update("QoS", row, _is(self._ours))]
        operations.append(ovsdb.insert("QoS", "qos", {**row, "external_ids": to_map(_TAG)}))
        return [*operations, ovsdb.update("Port", {"qos": ["named-uuid", "qos"]}, _is(port))]
