"""The OVS bridge, its ports and its queues, kept in step with what the agent wants."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import ovsdb
from ansible_collections.larkpool.htcondor.plugins.module_utils.ovsdb import Operation, from_map, to_map

from larkpool.agent import flows, links
from larkpool.agent.shares import STRAY_MAX_RATE, STRAY_MIN_RATE, Share
from larkpool.shared.system import NetworkError, has_link, run, start_time

BRIDGE = "larkpool0"
_PID_FILE = Path("/run/openvswitch/ovs-vswitchd.pid")
_OFCTL = ("ovs-ofctl", "--no-names", "--protocols=OpenFlow13")
_TAG = {"larkpool-owner": "agent"}
_OURS = ["external_ids", "includes", to_map(_TAG)]
_THE_BRIDGE = ["name", "==", BRIDGE]
_FIXED_PORTS = {
    links.TRUNK: flows.TRUNK_PORT,
    links.LOOPBACK_TRUNK: flows.LOOPBACK_PORT,
    links.INBOUND: 65002,
    links.OUTBOUND: 65003,
}
_COLUMNS = {
    "Bridge": ["datapath_type", "fail_mode"],
    "Port": ["_uuid", "name", "qos"],
    "QoS": ["_uuid", "type", "other_config", "queues", "external_ids"],
    "Queue": ["_uuid", "other_config", "external_ids"],
}
Rows = dict[str, list[dict[str, Any]]]
Change = tuple[str, list[Operation]]


@dataclass(frozen=True)
class Wanted:
    datapath_type: str
    total: int
    ports: Mapping[str, int]
    queues: Mapping[int, tuple[Share, Mapping[str, str]]]
    """By number: the share, and labels for whoever lists the queues."""


def vswitchd_pid() -> int:
    try:
        pid = int(_PID_FILE.read_text())
    except (FileNotFoundError, ValueError):
        pid = 0
    if not start_time(pid):
        raise NetworkError("ovs-vswitchd is not running")
    return pid


class Switch:
    def __init__(self) -> None:
        self._db = ovsdb.Ovsdb(timeout=20)

    def close(self) -> None:
        self._db.close()

    def drift(self, wanted: Wanted) -> list[str]:
        return [reason for reason, _ in changes(self._rows(), wanted)]

    def fingerprint(self) -> object:
        """Cheap to read, and different once a port or a queue has come or gone."""
        return self._db.transact(*(ovsdb.select(table, ["_version"], _OURS) for table in ("Bridge", "QoS"))), (
            self._db.transact(*(ovsdb.select("Port", ["qos"], ["name", "==", name]) for name in links.SHAPERS))
        )

    def sync(self, wanted: Wanted) -> None:
        """Returns once the kernel has the queues."""
        if operations := [operation for _, each in changes(self._rows(), wanted) for operation in each]:
            self._db.apply(*operations)

    def drop_vanished(self) -> None:
        """Take out the fixed ports whose device is gone. OVS would go on reading from the old device of that name."""
        gone = [
            row["_uuid"] for row in self._rows()["Port"] if row["name"] in _FIXED_PORTS and not has_link(row["name"])
        ]
        if gone:
            self._db.apply(ovsdb.mutate("Bridge", [["ports", "delete", ovsdb.to_set(gone)]], _THE_BRIDGE))

    def settle(self) -> None:
        """Wait until ovs-vswitchd, which may have just started, has applied the database."""
        self._db.apply()

    def remove(self) -> None:
        (bridges,) = self._db.transact(ovsdb.select("Bridge", ["_uuid"], _THE_BRIDGE))
        detach = ["bridges", "delete", ovsdb.to_set(row["_uuid"] for row in bridges["rows"])]
        self._db.apply(ovsdb.mutate("Open_vSwitch", [detach]))
        self._db.transact(ovsdb.delete("QoS", _OURS), ovsdb.delete("Queue", _OURS))

    def _rows(self) -> Rows:
        selects = (
            ovsdb.select(table, columns, _THE_BRIDGE if table == "Bridge" else _OURS)
            for table, columns in _COLUMNS.items()
        )
        return {table: result["rows"] for table, result in zip(_COLUMNS, self._db.transact(*selects), strict=True)}


def set_flows(table: Iterable[str]) -> None:
    """OVS is sent only the difference."""
    run(*_OFCTL, "replace-flows", BRIDGE, "-", lines=table, timeout=20)


def flows_differ(table: Iterable[str]) -> bool:
    return bool(run(*_OFCTL, "diff-flows", BRIDGE, "/dev/stdin", lines=table, accept=(0, 2)))


def changes(rows: Rows, wanted: Wanted) -> Iterator[Change]:
    """What takes the database from ``rows`` to ``wanted``, each step with its reason. They form one transaction."""
    bridge = {"datapath_type": wanted.datapath_type, "fail_mode": "secure"}
    if not rows["Bridge"]:
        row = {"name": BRIDGE, "external_ids": to_map(_TAG), **bridge}
        attach = ovsdb.mutate("Open_vSwitch", [["bridges", "insert", ["named-uuid", "bridge"]]])
        local = _new_port(BRIDGE, {"type": "internal"}, {})
        yield f"bridge {BRIDGE} is missing", [ovsdb.insert("Bridge", "bridge", row), attach, *local]
    elif any(rows["Bridge"][0][column] != value for column, value in bridge.items()):
        yield f"bridge {BRIDGE} was changed", [ovsdb.update("Bridge", bridge, _THE_BRIDGE)]

    qos: dict[str, Any] = {}
    for device in (links.TRUNK, *links.SHAPERS):
        yield from _qos_changes(device, rows, wanted, qos)

    found = {row["name"]: row for row in rows["Port"] if row["name"] != BRIDGE}
    for name, number in {**_FIXED_PORTS, **wanted.ports}.items():
        port = {"qos": qos[name]} if name in qos else {}
        if (present := found.pop(name, None)) is None:
            yield f"port {name} is missing", _new_port(name, {"ofport_request": number}, port)
        elif port and present["qos"] != port["qos"]:
            yield f"port {name} has lost its queues", [ovsdb.update("Port", port, _is(present))]
    for name, row in found.items():
        yield f"port {name} is left over", [ovsdb.mutate("Bridge", [["ports", "delete", row["_uuid"]]], _THE_BRIDGE)]


def _new_port(name: str, interface: Mapping[str, Any], port: Mapping[str, Any]) -> list[Operation]:
    key = name.replace("-", "_")
    row = {"name": name, "interfaces": ["named-uuid", f"if_{key}"], "external_ids": to_map(_TAG), **port}
    return [
        ovsdb.insert("Interface", f"if_{key}", {"name": name, **interface}),
        ovsdb.insert("Port", f"port_{key}", row),
        ovsdb.mutate("Bridge", [["ports", "insert", ["named-uuid", f"port_{key}"]]], _THE_BRIDGE),
    ]


def _qos_changes(device: str, rows: Rows, wanted: Wanted, references: dict[str, Any]) -> Iterator[Change]:
    """One device's QoS row and queues. Its reference goes into ``references``."""
    tag, key = {**_TAG, "larkpool-device": device}, device.replace("-", "_")
    found = {
        int(ids["larkpool-queue"]): row
        for row in rows["Queue"]
        if (ids := from_map(row["external_ids"])).get("larkpool-device") == device
    }
    queues: dict[int, Any] = {}
    for number, (config, labels) in (_queue_rows(wanted) if device in links.SHAPERS else {}).items():
        maps = {"other_config": config, "external_ids": {**tag, "larkpool-queue": str(number), **labels}}
        row: dict[str, Any] = {column: to_map(values) for column, values in maps.items()}
        if (present := found.pop(number, None)) is None:
            queues[number] = ["named-uuid", f"{key}_{number}"]
            yield f"queue {number} on {device} is missing", [ovsdb.insert("Queue", f"{key}_{number}", row)]
            continue
        queues[number] = present["_uuid"]
        if any(from_map(present[column]) != values for column, values in maps.items()):
            yield f"queue {number} on {device} differs", [ovsdb.update("Queue", row, _is(present))]

    # linux-noop tells OVS to leave the trunk's root qdisc alone.
    kind, config = ("linux-htb", {"max-rate": str(wanted.total)}) if queues else ("linux-noop", {})
    row = {"type": kind, "other_config": to_map(config), "queues": to_map(queues), "external_ids": to_map(tag)}
    present = next((row for row in rows["QoS"] if from_map(row["external_ids"]) == tag), None)
    references[device] = present["_uuid"] if present else ["named-uuid", key]
    if not present:
        yield f"{device} has no QoS", [ovsdb.insert("QoS", key, row)]
    elif (present["type"], from_map(present["other_config"]), from_map(present["queues"])) != (kind, config, queues):
        yield f"the QoS of {device} differs", [ovsdb.update("QoS", row, _is(present))]
    for number, row in found.items():
        yield f"queue {number} on {device} is left over", [ovsdb.delete("Queue", _is(row))]


def _queue_rows(wanted: Wanted) -> dict[int, tuple[dict[str, str], Mapping[str, str]]]:
    rows: dict[int, tuple[dict[str, str], Mapping[str, str]]] = {
        0: ({"min-rate": str(STRAY_MIN_RATE), "max-rate": str(STRAY_MAX_RATE)}, {})
    }
    for number, (share, labels) in wanted.queues.items():
        config = {"min-rate": str(share.min_rate), "max-rate": str(share.max_rate), "burst": str(share.burst * 8)}
        rows[number] = config, labels
    return rows


def _is(row: Mapping[str, Any]) -> list[Any]:
    return ["_uuid", "==", row["_uuid"]]
