"""Keeps one switch in step with its table, for as long as it is connected and this controller is its master."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable
from typing import Any

from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from larkpool.controller import openflow
from larkpool.controller.app import Connection, RefusedError
from larkpool.controller.openflow import TAG, TAG_MASK
from larkpool.controller.settings import SwitchSettings
from larkpool.controller.table import Table

log = logging.getLogger(__name__)

_BATCH = 2000
_LOOK_EVERY = 2.0
_RETRY_REFUSED = 60.0
_YIELD_FOR = 10.0
_MOST_SHOWN = 20


class Switch:
    def __init__(self, name: str, settings: SwitchSettings, table: Table) -> None:
        self.name, self.settings, self.table = name, settings, table
        self.connection: Connection | None = None
        self.leading = False
        """Whether the table's idea of what is present is the switch's."""
        self.lost_at = time.monotonic()
        self.problem = "it has not connected"
        self.on_lead: Callable[[], None] = lambda: None
        self.flow_mods = 0
        self._waiting: list[asyncio.Future[None]] = []
        self._work = asyncio.Event()
        self._turn = asyncio.Lock()
        self._sending = False
        self._others = 0
        self._listed_at = 0.0
        self._task: asyncio.Task[Any] | None = None

    def doubtful_until(self) -> float:
        """The switch may still have a deleted flow if that was made before this time."""
        return math.inf if self.table.is_stuck() else -1 if self.leading else self.lost_at

    async def in_step(self) -> None:
        """Returns once the switch has every change so far, or has gone out of reach."""
        if self.leading:
            self._waiting.append(future := asyncio.get_running_loop().create_future())
            self._work.set()
            await future

    async def serve(self, connection: Connection, active: asyncio.Event, has_hosts: Callable[[], bool]) -> None:
        """A switch that connects again may not have closed its last connection."""
        while self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._task, self.connection = asyncio.current_task(), connection
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(connection.pump())
                group.create_task(self._work_on(connection, active, has_hosts))
        except* (OSError, RefusedError) as errors:
            self.problem = f"it has disconnected: {str(errors.exceptions[0]) or 'it does not answer'}"
            log.warning("switch %s: %s", self.name, self.problem)
        finally:
            self._task = self.connection = None

    async def _work_on(self, connection: Connection, active: asyncio.Event, has_hosts: Callable[[], bool]) -> None:
        async with asyncio.timeout(15):
            await connection.ready.wait()
        self.problem = "this controller is standing by"
        await active.wait()
        while True:
            (role,) = await connection.request(parser.OFPRoleRequest, ofp.OFPCR_ROLE_NOCHANGE, 0)
            await connection.request(parser.OFPRoleRequest, ofp.OFPCR_ROLE_MASTER, (role.generation_id + 1) % 2**64)
            try:
                await self._lead(connection)
            finally:
                if self.leading:
                    self.leading, self.lost_at = False, time.monotonic()
                self._release(self._waiting)
            self.problem = "another controller has taken it over, as the two can't reach each other"
            log.warning("switch %s: %s", self.name, self.problem)
            await asyncio.sleep(_YIELD_FOR)
            while not has_hosts():
                await asyncio.sleep(_YIELD_FOR)

    async def _lead(self, connection: Connection) -> None:
        """Returns if another controller becomes the master."""
        await self._list(connection)
        log.info("switch %s has %d flows", self.name, len(self.table.present))
        self.leading, self.problem, looked = True, "", time.monotonic()
        self.on_lead()
        while True:
            self._work.clear()
            async with self._turn:
                waiting = list(self._waiting)
                self._sending = True
                if not await self._send_changes(connection):
                    return
                self._sending = False
                self._release(waiting)
                if (now := time.monotonic()) - looked >= _LOOK_EVERY:
                    looked = now
                    (role,) = await connection.request(parser.OFPRoleRequest, ofp.OFPCR_ROLE_NOCHANGE, 0)
                    if role.role != ofp.OFPCR_ROLE_MASTER:
                        return
                    retry = self.table.refused and now - self._listed_at >= _RETRY_REFUSED
                    if retry or await self._count(connection) != len(self.table.present) + self._others:
                        await self._list(connection)
                        continue
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_EVERY):
                    await self._work.wait()

    def _release(self, waiting: list[asyncio.Future[None]]) -> None:
        done, self._waiting = waiting, self._waiting[len(waiting) :]
        for future in done:
            if not future.done():
                future.set_result(None)

    async def _send_changes(self, connection: Connection) -> bool:
        """False if the switch no longer takes them from us."""
        overflowed, changes = bool(self.table.overflow), self.table.take_changes()
        if self.table.overflow and not overflowed:
            log.error("switch %s: its table is full at %d flows, so more stay unclassified", self.name, self.table.size)
        for start in range(0, len(changes), _BATCH):
            batch = changes[start : start + _BATCH]
            refused = await connection.change_flows(self.settings.table, batch)
            self.flow_mods += len(batch)
            if "OFPBRC_IS_SLAVE" in refused.values():
                return False
            for number, (index, reason) in enumerate(refused.items()):
                self.table.refuse(batch[index], reason)
                if number < _MOST_SHOWN:
                    log.error("switch %s refuses %s: %s", self.name, openflow.describe(batch[index].key), reason)
        return True

    async def _list(self, connection: Connection) -> None:
        self.table.found(await self._flows(connection))
        self._others, self._listed_at = await self._count(connection) - len(self.table.present), time.monotonic()

    async def _flows(self, connection: Connection) -> list[openflow.Listed]:
        ours: dict[str, Any] = {"table_id": self.settings.table, "cookie": TAG, "cookie_mask": TAG_MASK}
        return [flow for part in await connection.request(parser.OFPFlowStatsRequest, **ours) for flow in part.body]

    async def _count(self, connection: Connection) -> int:
        parts = await connection.request(parser.OFPTableStatsRequest, 0)
        return sum(each.active_count for part in parts for each in part.body if each.table_id == self.settings.table)

    async def survey(self, mend: bool) -> list[str]:
        """Compare every flow, which notices more than a count does."""
        async with self._turn:
            if not (self.leading and (connection := self.connection)):
                return []
            listed = await self._flows(connection)
            found = {flow.key: (flow.cookie, flow.instructions) for flow in listed}
            if found == self.table.present:
                return []
            if mend:
                self.table.found(listed)
        await self.in_step()
        return [f"flows on the switch {self.name} were changed"]

    async def queue_counts(self) -> dict[tuple[int, int], tuple[int, int]]:
        """By port and queue: bytes sent and packets dropped. Empty if the switch doesn't say."""
        if self.leading and self.connection:
            with contextlib.suppress(RefusedError, TimeoutError):
                parts = await self.connection.request(parser.OFPQueueStatsRequest, 0, ofp.OFPP_ANY, ofp.OFPQ_ALL)
                return {(q.port_no, q.queue_id): (q.tx_bytes, q.tx_errors) for part in parts for q in part.body}
        return {}

    def describe(self) -> dict[str, Any]:
        table, refused = self.table, list(self.table.refused.items())[:_MOST_SHOWN]
        return {
            "name": self.name,
            "in_step": self.leading and not (table.dirty or self._waiting or self._sending),
            "problem": self.problem,
            "flows": len(table.present),
            "table_size": table.size,
            "flows_without_room": len(table.overflow),
            "flows_refused": len(table.refused),
            "refused": [{"flow": openflow.describe(key), "reason": reason} for key, reason in refused],
            "flow_mods": self.flow_mods,
            "packet_ins": self.connection.packet_ins if self.connection else 0,
        }
