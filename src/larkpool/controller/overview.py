"""The controller's answers to operators: who uses the link, and what a job's traffic meets."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import accounting, wan_bridge
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_queues import matching
from ansible_collections.larkpool.htcondor.plugins.module_utils.network_rules import project_named
from ansible_collections.larkpool.htcondor.plugins.module_utils.wan_queues import UNCLASSIFIED

from larkpool.controller.claims import Claim, unpacked
from larkpool.controller.registry import Host, Registry
from larkpool.controller.sessions import Sessions
from larkpool.controller.settings import Settings
from larkpool.controller.switch import Switch
from larkpool.shared.protocol import MAX_TEXT, Message

Row = dict[str, Any]
_MOST_EXPLAINED = 20


class Overview:
    def __init__(
        self, settings: Settings, registry: Registry, sessions: Sessions, switches: Mapping[str, Switch]
    ) -> None:
        self._settings, self._registry, self._sessions, self._switches = settings, registry, sessions, switches

    def health(self) -> Row:
        hosts = self._registry.hosts.values()
        return {
            "controller": self._settings.name,
            "switches": [switch.describe() for switch in self._switches.values()],
            "hosts_reporting": sum(host.connected and host.reported for host in hosts),
            "hosts_silent": [host.owner for host in hosts if not host.connected],
        }

    async def info(
        self, interval: float, limit: int, job: str, user: str, project: str, destination: Row | None
    ) -> Row:
        """With an ``interval``, rates are measured over that many seconds. ``limit`` keeps the fastest."""
        user = user and accounting.identity(user, self._settings.domain)
        project = project and project_named(project, {name.lower(): name for name in self._settings.projects})
        first = last = await self._sample()
        if interval:
            await asyncio.sleep(interval)
            last = await self._sample()
        found: dict[str, list[Row]] = {"job": [], "transfer": []}
        sources = {}
        for host in self._registry.hosts.values():
            for key, claim in host.claims.items():
                details = claim.details
                if claim.kind in found and user in ("", details["user"]) and project in ("", details["project"]):
                    found[claim.kind].append(row := _row(host, key, claim, first, last))
                    sources[id(row)] = host, key, claim
        if job:
            found = {"job": matching(found["job"], job), "transfer": []}
        totals = {f"{kind}_count": len(rows) for kind, rows in found.items()}
        for rows in found.values():
            rows.sort(key=lambda row: -(row["rate_in"] or 0) - (row["rate_out"] or 0))
            del rows[limit:]
            for row in rows:
                row |= self._queue_of(*sources[id(row)])
        for row in found["job"][:_MOST_EXPLAINED] if destination else ():
            host, key, _ = sources[id(row)]
            answer = await self._sessions.ask(host, "verdict", key=key, **destination or {})
            row["verdict"] = _verdict(answer.get("result"), host)
        queues = [row for switch in self._switches.values() for row in self._queues(switch, first, last)]
        return {**self.health(), "queues": queues, "jobs": found["job"], "transfers": found["transfer"], **totals}

    async def _sample(self) -> dict[Any, Any]:
        async def of_switch(switch: Switch) -> Message:
            return {"result": await switch.queue_counts(), "time": time.monotonic()}

        hosts = [host for host in self._sessions.by_host if not host.owner.startswith("switch:")]
        asked = [*map(of_switch, self._switches.values()), *(self._sessions.ask(host, "count") for host in hosts)]
        return dict(zip([*self._switches.values(), *hosts], await asyncio.gather(*asked), strict=True))

    def _queue_of(self, host: Host, key: str, claim: Claim) -> Row:
        """The queue that the claim's traffic really meets."""
        why = claim.details.get("why") or f"its project is {claim.queue}"
        if claim.kind == "job" and not claim.queue:
            return {"queue": UNCLASSIFIED, "why": f"{claim.details['user']} is in no project"}
        if claim.kind == "job" and not claim.traffic:
            block = host.claims.get(key := claim.details["block"])
            if not block or block.kind != "block":
                why = f"{host.name} has no source ports for {claim.queue}: see `journalctl -u larkpool-agent` there"
                return {"queue": UNCLASSIFIED, "why": why if self._switches else "the site has no WAN switch"}
            why += f", whose connections leave {host.name} from ports {block.details['ports']}"
        for switch in self._switches.values():
            keys, table = switch.table.keys_of((host, claim.queue if switch.settings.hardware else key)), switch.table
            if claim.queue not in switch.settings.outbound:
                return {"queue": UNCLASSIFIED, "why": f"{why}, and the switch {switch.name} has no queue for that"}
            if not switch.leading:
                why += f"; but the switch {switch.name} may lack the flows, as {switch.problem}"
            elif lacking := next((each for each in keys if each in table.refused or each in table.overflow), None):
                cause = table.refused.get(lacking, f"its table of {table.size} is full")
                why += f"; but the switch {switch.name} lacks flows of {host.name}: {cause}"
        return {"queue": claim.queue or UNCLASSIFIED, "why": why}

    def _queues(self, switch: Switch, first: Mapping[Any, Message], last: Mapping[Any, Message]) -> Iterator[Row]:
        keeper = self._registry.hosts.get(f"switch:{switch.name}")
        claim = keeper.claims.get("queues") if keeper else None
        settings, seconds = switch.settings, last[switch]["time"] - first[switch]["time"]
        outward = {settings.wan_port} if settings.hardware else {settings.wan_port, wan_bridge.OUTBOUND_SHAPER}
        totals: dict[tuple[bool, int], list[int]] = {}
        for (port, number), (sent, dropped) in last[switch]["result"].items():
            total = totals.setdefault((port in outward, number), [0, 0])
            total[0] += max(sent - first[switch]["result"].get((port, number), (sent, 0))[0], 0)
            total[1] += dropped
        for name, number in settings.outbound.items():
            row = {"switch": switch.name, "name": name, "number": number}
            row |= claim.details["queues"].get(name, {}) if claim else {}
            for side, found in (
                ("out", totals.get((True, number))),
                ("in", totals.get((False, settings.inbound.get(name, -1)))),
            ):
                row[f"rate_{side}"] = _mbit(found[0], seconds) if found else None
                row[f"drops_{side}"] = found[1] if found else None
            yield row


def _row(host: Host, key: str, claim: Claim, first: Mapping[Any, Message], last: Mapping[Any, Message]) -> Row:
    row = {"host": host.name, **claim.details, "rate_in": None, "rate_out": None}
    row.pop("block", None)
    if claim.kind == "job":
        row["addresses"] = [unpacked(traffic.address) for traffic in claim.traffic]
    else:
        row["connections"] = [[unpacked(t.address), t.port, unpacked(t.remote), t.remote_port] for t in claim.traffic]
    try:
        before, after = first[host], last[host]
        for side, old, new in zip(("in", "out"), before["result"][key], after["result"][key], strict=True):
            row[f"rate_{side}"] = _mbit(max(int(new) - int(old), 0), after["time"] - before["time"])
    except (KeyError, TypeError, ValueError, OverflowError):
        pass  # It has just begun, or its host did not say.
    return row


def _mbit(count: int, seconds: float) -> float | None:
    return round(count * 8e-6 / seconds, 3) if seconds > 0 else None


def _verdict(given: object, host: Host) -> Row:
    if not isinstance(given, dict):
        return {"allowed": None, "why": f"{host.name} does not answer"}
    return {"allowed": given.get("allowed") is True, "why": str(given.get("why"))[:MAX_TEXT]}
