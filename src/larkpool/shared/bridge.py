"""An Open vSwitch bridge, its ports and their queues, kept in step with what a daemon wants."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import ovsdb
from ansible_collections.larkpool.htcondor.plugins.module_utils.ovsdb import OWNER, Operation, from_map, to_map

from larkpool.shared.system import NetworkError, has_link, run, start_time

_PID_FILE = Path("/run/openvswitch/ovs-vswitchd.pid")
_COLUMNS = {
    "Bridge": ["datapath_type", "fail_mode"],
    "Port": ["_uuid", "name", "qos"],
    "QoS": ["_uuid", "type", "other_config", "queues", "external_ids"],
    "Queue": ["_uuid", "other_config", "external_ids"],
}
Rows = dict[str, list[dict[str, Any]]]
Change = tuple[str, list[Operation]]


@dataclass(frozen=True)
class Qos:
    """With no queues, it tells OVS to leave the device's root qdisc alone."""

    max_rate: int = 0
    queues: Mapping[int, tuple[Mapping[str, int], Mapping[str, str]]] = field(default_factory=dict)
    """By number: the settings, and labels for whoever lists the queues."""


@dataclass(frozen=True)
class Wanted:
    datapath_type: str
    ports: Mapping[str, int]
    qos: Mapping[str, Qos]
    fail_mode: str = "secure"


def vswitchd_pid() -> int:
    try:
        pid = int(_PID_FILE.read_text())
    except (FileNotFoundError, ValueError):
        pid = 0
    if not start_time(pid):
        raise NetworkError("ovs-vswitchd is not running")
    return pid


class Bridge:
    """Its rows bear the ``owner``'s name, and it leaves all others alone."""

    def __init__(self, database: ovsdb.Ovsdb, name: str, owner: str) -> None:
        self._db, self.name = database, name
        self._tag = {OWNER: owner}
        self._ours = ["external_ids", "includes", to_map(self._tag)]
        self.where = ["name", "==", name]

    def drift(self, wanted: Wanted) -> list[str]:
        return [reason for reason, _ in self.changes(wanted)]

    def fingerprint(self, shapers: Iterable[str]) -> object:
        """Cheap to read, and different once a port or a queue has come or gone."""
        return self._db.transact(
            *(ovsdb.select(table, ["_version"], self._ours) for table in ("Bridge", "QoS")),
            *(ovsdb.select("Port", ["qos"], ["name", "==", name]) for name in shapers),
        )

    def sync(self, wanted: Wanted) -> None:
        """Returns once the kernel has the queues."""
        if operations := [operation for _, each in self.changes(wanted) for operation in each]:
            self._db.apply(*operations)

    def drop_vanished(self, names: Iterable[str]) -> None:
        """Take out those ports whose device is gone. OVS would go on reading from the old device of that name."""
        missing = {name for name in names if not has_link(name)}
        if gone := [row["_uuid"] for row in self._rows()["Port"] if row["name"] in missing]:
            self._db.apply(self._mutate_ports("delete", ovsdb.to_set(gone)))

    def drop_misplaced(self, ports: Mapping[str, int]) -> None:
        """Take out the ports that are not among these, or have another number."""
        rows = self._rows()
        numbers = {
            row["name"]: row["ofport_request"]
            for row in self._db.transact(ovsdb.select("Interface", ["name", "ofport_request"]))[0]["rows"]
        }
        if gone := [
            row["_uuid"]
            for row in rows["Port"]
            if row["name"] != self.name and numbers.get(row["name"]) != ports.get(row["name"])
        ]:
            self._db.apply(self._mutate_ports("delete", ovsdb.to_set(gone)))

    def exists(self) -> bool:
        return bool(self._rows()["Bridge"])

    def remove(self) -> None:
        (bridges,) = self._db.transact(ovsdb.select("Bridge", ["_uuid"], self.where))
        detach = ["bridges", "delete", ovsdb.to_set(row["_uuid"] for row in bridges["rows"])]
        self._db.apply(ovsdb.mutate("Open_vSwitch", [detach]))
        self._db.transact(ovsdb.delete("QoS", self._ours), ovsdb.delete("Queue", self._ours))

    def ofctl(self, command: str, *arguments: str, lines: Iterable[str] = (), accept: tuple[int, ...] = (0,)) -> str:
        options = ("--no-names", "--protocols=OpenFlow13")
        return run("ovs-ofctl", *options, command, self.name, *arguments, lines=lines, accept=accept, timeout=20)

    def changes(self, wanted: Wanted) -> Iterator[Change]:
        """What takes the database to ``wanted``, each step with its reason. They form one transaction."""
        rows, columns = self._rows(), {"datapath_type": wanted.datapath_type, "fail_mode": wanted.fail_mode}
        if not rows["Bridge"]:
            row: dict[str, Any] = {"name": self.name, "external_ids": to_map(self._tag), **columns}
            attach = ovsdb.mutate("Open_vSwitch", [["bridges", "insert", ["named-uuid", "bridge"]]])
            local = self._new_port(self.name, {"type": "internal"}, {})
            yield f"bridge {self.name} is missing", [ovsdb.insert("Bridge", "bridge", row), attach, *local]
        elif any(rows["Bridge"][0][column] != value for column, value in columns.items()):
            yield f"bridge {self.name} was changed", [ovsdb.update("Bridge", columns, self.where)]

        references: dict[str, Any] = {}
        for device, qos in wanted.qos.items():
            yield from self._qos_changes(device, rows, qos, references)
        found = {row["name"]: row for row in rows["Port"] if row["name"] != self.name}
        for name, number in wanted.ports.items():
            port = {"qos": references.get(name, ovsdb.to_set([]))}
            if (present := found.pop(name, None)) is None:
                yield f"port {name} is missing", self._new_port(name, {"ofport_request": number}, port)
            elif name in references and present["qos"] != port["qos"]:
                yield f"port {name} has lost its queues", [ovsdb.update("Port", port, _is(present))]
        for name, row in found.items():
            yield f"port {name} is left over", [self._mutate_ports("delete", row["_uuid"])]
        for table in ("QoS", "Queue"):
            for row in rows[table]:
                if (device := from_map(row["external_ids"])["larkpool-device"]) not in wanted.qos:
                    unlink = ovsdb.update("Port", {"qos": ovsdb.to_set([])}, ["qos", "includes", row["_uuid"]])
                    yield f"the queues of {device} are left over", [unlink, ovsdb.delete(table, _is(row))]

    def _rows(self) -> Rows:
        selects = (
            ovsdb.select(table, columns, self.where if table == "Bridge" else self._ours)
            for table, columns in _COLUMNS.items()
        )
        return {table: result["rows"] for table, result in zip(_COLUMNS, self._db.transact(*selects), strict=True)}

    def _mutate_ports(self, how: str, ports: list[Any]) -> Operation:
        return ovsdb.mutate("Bridge", [["ports", how, ports]], self.where)

    def _new_port(self, name: str, interface: Mapping[str, Any], port: Mapping[str, Any]) -> list[Operation]:
        key = _key(name)
        row = {"name": name, "interfaces": ["named-uuid", f"if_{key}"], "external_ids": to_map(self._tag), **port}
        return [
            ovsdb.insert("Interface", f"if_{key}", {"name": name, **interface}),
            ovsdb.insert("Port", f"port_{key}", row),
            self._mutate_ports("insert", ["named-uuid", f"port_{key}"]),
        ]

    def _qos_changes(self, device: str, rows: Rows, qos: Qos, references: dict[str, Any]) -> Iterator[Change]:
        """One device's QoS row and queues. Its reference goes into ``references``."""
        tag, key = {**self._tag, "larkpool-device": device}, f"qos_{_key(device)}"
        found = {
            int(ids["larkpool-queue"]): row
            for row in rows["Queue"]
            if (ids := from_map(row["external_ids"])).get("larkpool-device") == device
        }
        queues: dict[int, Any] = {}
        for number, (numbers, labels) in qos.queues.items():
            config = {name: str(value) for name, value in numbers.items()}
            maps = {"other_config": config, "external_ids": {**tag, "larkpool-queue": str(number), **labels}}
            row: dict[str, Any] = {column: to_map(values) for column, values in maps.items()}
            if (present := found.pop(number, None)) is None:
                queues[number] = ["named-uuid", f"{key}_{number}"]
                yield f"queue {number} on {device} is missing", [ovsdb.insert("Queue", f"{key}_{number}", row)]
                continue
            queues[number] = present["_uuid"]
            if any(from_map(present[column]) != values for column, values in maps.items()):
                yield f"queue {number} on {device} differs", [ovsdb.update("Queue", row, _is(present))]

        kind, config = ("linux-htb", {"max-rate": str(qos.max_rate)}) if queues else ("linux-noop", {})
        row = {"type": kind, "other_config": to_map(config), "queues": to_map(queues), "external_ids": to_map(tag)}
        present = next((row for row in rows["QoS"] if from_map(row["external_ids"]) == tag), None)
        references[device] = present["_uuid"] if present else ["named-uuid", key]
        if not present:
            yield f"{device} has no QoS", [ovsdb.insert("QoS", key, row)]
        elif (present["type"], from_map(present["other_config"]), from_map(present["queues"])) != (
            kind,
            config,
            queues,
        ):
            yield f"the QoS of {device} differs", [ovsdb.update("QoS", row, _is(present))]
        for number, row in found.items():
            yield f"queue {number} on {device} is left over", [ovsdb.delete("Queue", _is(row))]


def _key(device: str) -> str:
    """A transaction's names for its rows hold only letters, digits and underscores."""
    return device.encode().hex()


def _is(row: Mapping[str, Any]) -> list[Any]:
    return ["_uuid", "==", row["_uuid"]]
