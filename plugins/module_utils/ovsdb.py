"""Transactions on the local Open vSwitch database (RFC 7047).

Replies go through the standard library's JSON decoder: the ``ovs`` package decodes a character at a time unless it
was built with its C extension, and a job waits for these replies.
"""

from __future__ import annotations

import json
import socket
from collections.abc import Iterable, Mapping
from typing import Any

SOCKET = "/run/openvswitch/db.sock"
OWNER = "larkpool-owner"
"""The key of ``external_ids`` that says which part of Larkpool a row belongs to."""
Operation = dict[str, Any]


class OvsdbError(Exception):
    """The database is unreachable or refused a transaction."""


def to_map(values: Mapping[Any, Any]) -> list[Any]:
    return ["map", [[key, value] for key, value in values.items()]]


def to_set(values: Iterable[Any]) -> list[Any]:
    return ["set", list(values)]


def from_map(value: list[Any]) -> dict[Any, Any]:
    return dict(value[1])


def from_set(value: Any) -> list[Any]:
    """The members of a set. OVSDB sends a set of one as the bare member."""
    return value[1] if isinstance(value, list) and value[0] == "set" else [value]


def select(table: str, columns: Iterable[str], *where: list[Any]) -> Operation:
    return {"op": "select", "table": table, "where": list(where), "columns": list(columns)}


def insert(table: str, name: str, row: Mapping[str, Any]) -> Operation:
    """Insert a row that the same transaction can refer to as ``["named-uuid", name]``."""
    return {"op": "insert", "table": table, "uuid-name": name, "row": row}


def update(table: str, row: Mapping[str, Any], *where: list[Any]) -> Operation:
    return {"op": "update", "table": table, "where": list(where), "row": row}


def mutate(table: str, mutations: Iterable[list[Any]], *where: list[Any]) -> Operation:
    return {"op": "mutate", "table": table, "where": list(where), "mutations": list(mutations)}


def delete(table: str, *where: list[Any]) -> Operation:
    return {"op": "delete", "table": table, "where": list(where)}


class Ovsdb:
    """One connection, for one thread at a time."""

    def __init__(self, path: str = SOCKET, timeout: float = 30) -> None:
        self._timeout = timeout
        self._text = ""
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(timeout)
        try:
            self._socket.connect(path)
        except OSError as error:
            self._socket.close()
            raise OvsdbError(f"ovsdb-server does not answer on {path}: {error.strerror}") from error

    def close(self) -> None:
        self._socket.close()

    def transact(self, *operations: Operation) -> list[dict[str, Any]]:
        """Commit the operations, all or none, and return one result for each."""
        results: list[dict[str, Any]] = self._call("transact", ["Open_vSwitch", *operations])
        for result in results:
            if result and "error" in result:
                raise OvsdbError(f"OVSDB refused a change: {result['error']}: {result.get('details', '')}")
        return results

    def apply(self, *operations: Operation) -> list[dict[str, Any]]:
        """Like `transact`, but return only once ovs-vswitchd has acted on the change."""
        *results, _, counter = self.transact(
            *operations, mutate("Open_vSwitch", [["next_cfg", "+=", 1]]), select("Open_vSwitch", ["next_cfg"])
        )
        caught_up = {
            "op": "wait",
            "table": "Open_vSwitch",
            "where": [["cur_cfg", "<", counter["rows"][0]["next_cfg"]]],
            "columns": ["cur_cfg"],
            "until": "==",
            "rows": [],
            "timeout": int(self._timeout * 900),
        }
        try:
            self.transact(caught_up)
        except OvsdbError as error:
            raise OvsdbError(f"ovs-vswitchd did not apply a change; is it running? ({error})") from error
        return results

    def _call(self, method: str, params: list[Any]) -> Any:
        try:
            self._socket.sendall(json.dumps({"method": method, "params": params, "id": 0}).encode())
            while (reply := self._receive()).get("method") == "echo":
                self._socket.sendall(json.dumps({"result": reply["params"], "error": None, "id": "echo"}).encode())
        except OSError as error:
            raise OvsdbError(f"lost the connection to ovsdb-server: {error}") from error
        if reply["error"]:
            raise OvsdbError(f"OVSDB refused a request: {reply['error']}")
        return reply["result"]

    def _receive(self) -> dict[str, Any]:
        data = b""
        while True:
            if (data or self._text.encode()).endswith(b"}"):
                text = self._text + data.decode()
                try:
                    message, end = json.JSONDecoder().raw_decode(text)
                except json.JSONDecodeError:
                    pass  # That brace closed an inner object.
                else:
                    self._text = text[end:]
                    return dict(message)
            chunk = self._socket.recv(1 << 20)
            if not chunk:
                raise ConnectionResetError("it closed the connection")
            data += chunk
