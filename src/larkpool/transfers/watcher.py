"""The loop that looks at both servers' sessions and keeps the reporter's entries true."""

import select
import threading
import time
from collections.abc import Mapping
from typing import Any, NoReturn

from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import Identity
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import TRANSFERS

from larkpool.shared.reporter import Reporter
from larkpool.transfers import sockets
from larkpool.transfers.gridftp import GridFtp
from larkpool.transfers.rules import Rules
from larkpool.transfers.transfer import Transfer
from larkpool.transfers.xrootd import XRootD

_EAGER, _TICK = 0.01, 0.25


class Watcher:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self.rules = Rules(settings)
        self._servers = GridFtp(settings["exports"]), XRootD()
        self._lock = threading.Lock()
        self._transfers: dict[str, Transfer] = {}
        self._reporter = Reporter(Identity(TRANSFERS.name), settings["controllers"], count=self._count)
        self._changed_at = self._updated_at = 0.0
        self._unresolved = False

    def start(self) -> None:
        """The first report has the running transfers, so that a restart takes none out of its queue."""
        sockets.connections((), ())
        self._look(everywhere=True)
        self._reporter.start()

    def run(self) -> NoReturn:
        bells = select.poll()
        for server in self._servers:
            for descriptor in server.descriptors:
                bells.register(descriptor, select.POLLIN)
        next_tick = 0.0
        while True:
            now = time.monotonic()
            eager = self._is_waiting(now) or any(server.is_eager(now) for server in self._servers)
            bells.poll(1000 * (_EAGER if eager else max(next_tick - now, 0)))
            began, spent = time.monotonic(), time.thread_time()
            if everywhere := began >= next_tick:
                next_tick = began + _TICK
            self._look(everywhere)
            # However many files are opened, half a core is the most that this takes.
            time.sleep(time.thread_time() - spent)

    def status(self) -> dict[str, Any]:
        with self._lock:
            transfers = [{"key": key, **each.entry} for key, each in self._transfers.items() if each.entry]
        warnings = [warning for part in (*self._servers, self._reporter) for warning in part.warnings()]
        return {"transfers": transfers, "controller": self._reporter.controller, "warnings": warnings}

    def _count(self) -> dict[str, list[int]]:
        with self._lock:
            self._update()
            return {key: list(each.counts) for key, each in self._transfers.items() if each.entry}

    def _is_waiting(self, now: float) -> bool:
        """For a socket that was seen before it was connected."""
        return self._unresolved and now - self._changed_at < _TICK

    def _look(self, everywhere: bool) -> None:
        now = time.monotonic()
        seen = [(server.service, server.look(now, everywhere)) for server in self._servers]
        with self._lock:
            for service, sightings in seen:
                port = self._settings["gridftp_port"] if service == GridFtp.service else None
                for number, sighting in sightings.items():
                    if (key := f"{service}-{number}") not in self._transfers:
                        self._transfers[key] = Transfer(service, self._settings["domain"], self.rules, port)
                    self._transfers[key].see(sighting)
                    self._changed_at = now
            # Each wait is as long as all before it.
            retry = self._is_waiting(now) and now - self._updated_at >= self._updated_at - self._changed_at
            if self._transfers and (self._changed_at == now or everywhere or retry):
                self._update()

    def _update(self) -> None:
        self._updated_at = now = time.monotonic()
        inodes = {inode for each in self._transfers.values() for inode in each.sighting.sockets}
        table = sockets.connections(inodes, {name for each in self._transfers.values() for name in each.connections})
        cookies = {each.inode: cookie for cookie, each in table.items()}
        self._unresolved = not inodes <= cookies.keys()
        for key, transfer in list(self._transfers.items()):
            transfer.update(table, cookies, now)
            if not transfer.entry:
                self._reporter.drop(key)
            if transfer.is_over:
                del self._transfers[key]
        for key, transfer in self._transfers.items():
            if transfer.entry:
                self._reporter.put(key, transfer.entry)
