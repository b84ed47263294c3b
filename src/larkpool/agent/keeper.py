"""The agent's slow work, off the jobs' start path: it makes ports ready, tears spent ones down and mends the rest."""

import contextlib
import logging
import os
import select
import threading
import time
from collections import deque
from collections.abc import Iterable

from ansible_collections.larkpool.htcondor.plugins.module_utils.job_macs import mac_of
from ansible_collections.larkpool.htcondor.plugins.module_utils.ovsdb import OvsdbError

from larkpool.agent import addressing, namespaces, ports
from larkpool.agent.dhcp import DhcpError
from larkpool.agent.fabric import Fabric, Shares
from larkpool.agent.forwarding import ForwardingError
from larkpool.agent.node import CHANGING, FULL, NO_LEASE, RESTING, Node
from larkpool.agent.ports import Port
from larkpool.agent.shares import share_of
from larkpool.agent.surroundings import nameservers
from larkpool.agent.warden import Warden
from larkpool.shared.system import NetworkError, has_link, start_time

log = logging.getLogger(__name__)

FAULTS = (NetworkError, OvsdbError, ForwardingError, DhcpError, OSError)
# Each change makes OVS go over all its ports, so changes are gathered: a spent port waits for a refill, or this long.
_LINGER = 5.0
_LEASE_PAUSE = 20.0
_GATHER = 0.02
_TICK = 2.0
_SURVEY_EVERY = 60.0


class Keeper:
    def __init__(self, node: Node, warden: Warden) -> None:
        self._node, self._warden = node, warden
        self._working = threading.Lock()
        self._addressing = addressing.of(node.settings.layout, node.update_lease)
        self._fabric: Fabric | None = None
        self._vswitchd = -1
        self._ticked = self._surveyed = self._torn_down = time.monotonic()
        self._no_lease_until = 0.0
        self._adopt()
        taken = {port.index for port in (*node.busy.values(), *node.spent)}
        others = [self._port(index) for index in range(1, self._addressing.capacity + 1) if index not in taken]
        self._resting = [port for port in others if warden.is_held(port)]
        """Torn down, with addresses that others may still take for the last job's."""
        # First in, first out: an address rests as long as it can between two jobs.
        self._free = deque(port.index for port in others if not warden.is_held(port))

    def _adopt(self) -> None:
        """Keep the ports of jobs that still run. Everything else that bears our prefix is spent."""
        node, kept = self._node, set()
        for port in ports.recorded():
            kept.add(port.name)
            self._addressing.adopt(port)
            with contextlib.suppress(ProcessLookupError):
                if port.job and start_time(port.job.pid) == port.job.started:
                    node.watch(port, port.job)
                    continue
            node.spent.append(port)
        for name in namespaces.existing() - kept:
            if (number := name.removeprefix(ports.PREFIX)).isdigit():
                node.spent.append(self._port(int(number)))
        log.info("adopted %d jobs, and found %d ports to collect", len(node.busy), len(node.spent))

    def run(self, until_idle: bool) -> None:
        """With ``until_idle``, remove everything and return once the last job has ended."""
        while True:
            with self._working:
                try:
                    if until_idle and self._close_if_idle():
                        self._dismantle()
                        return
                    self._step()
                except FAULTS as error:
                    self._node.report(str(error))
                    self._disconnect()
                    time.sleep(0.5)
            self._wait()

    def survey(self, mend: bool) -> list[str]:
        """What differs from how it should be."""
        with self._working:
            if not self._fabric:
                return []
            if self._node.stale:
                self._step()
            return self._survey(self._fabric, mend)

    def flush(self) -> None:
        """Return once OVS has every job's current rates."""
        with self._working:
            self._step()

    def _wait(self) -> None:
        node = self._node
        for descriptor, _ in node.events.poll(_TICK if self._fabric else 0):
            if descriptor == node.alarm:
                os.eventfd_read(descriptor)
            elif descriptor == self._vswitchd:
                node.report("ovs-vswitchd is not running")
                with self._working:
                    self._disconnect()
            else:
                node.detach(descriptor)
        # Jobs come in bursts. Let the rest of one take what is ready before competing with it for the processor.
        while node.ready and not node.problem and not node.waiting and select.select([node.alarm], [], [], _GATHER)[0]:
            os.eventfd_read(node.alarm)
            if len(node.ready) <= node.settings.ready // 4:
                break

    def _step(self) -> None:
        node, now = self._node, time.monotonic()
        fabric = self._fabric or self._connect()
        self._reuse()
        if now - self._ticked >= _TICK:
            self._ticked = now
            if fabric.was_touched() or now - self._surveyed >= _SURVEY_EVERY:
                self._survey(fabric, mend=True)
            fabric.guard()
            self._warden.guard()
        with node.changed:
            short = node.waiting > len(node.ready) or len(node.ready) <= node.settings.ready // 2
            wanted = (
                node.settings.ready + node.waiting - len(node.ready) if short and now >= self._no_lease_until else 0
            )
            tear_down = node.spent and (wanted or not node.ready or now - self._torn_down >= _LINGER)
        if tear_down or node.stale or (wanted and self._free):
            self._turn_over(fabric, wanted)
        can_refill = self._free and time.monotonic() >= self._no_lease_until
        if node.ready or can_refill or node.spent:
            node.report(_resolver_problem() or self._warden.problem())
        else:
            node.report(RESTING if self._resting else FULL if node.busy else NO_LEASE)
        if not node.ready and (can_refill or node.spent):
            node.wake_keeper()

    def _turn_over(self, fabric: Fabric, wanted: int) -> None:
        """Make up to ``wanted`` ports and tear the spent ones down, with one change to OVS."""
        node = self._node
        fresh = [self._port(self._free.popleft()) for _ in range(min(wanted, len(self._free)))]
        try:
            if fresh:
                self._addressing.assign(fresh)
                if unserved := [port.index for port in fresh if not port.addresses]:
                    self._free += unserved
                    self._no_lease_until = time.monotonic() + _LEASE_PAUSE
                fresh = [port for port in fresh if port.addresses]
                for port in (port for port in fresh if port.lease):
                    port.save()
                namespaces.create(fresh, node.settings, self._addressing.routes)
            with node.changed:
                shares, spent, node.stale = self._shares(fresh), list(node.spent), False
            fabric.update(shares)
            self._put_leaves(fresh)
        except FAULTS:
            with node.changed:
                node.spent += fresh
            raise
        with node.changed:
            node.ready += fresh
            node.changed.notify_all()
        self._tear_down(spent)

    def _tear_down(self, spent: list[Port]) -> None:
        counters = namespaces.counters() if spent else {}
        for port in spent:
            if (job := port.job) and port.name in counters:
                text = "job %s of %s has left %s: %d bytes in, %d out"
                log.info(text, job.id or f"in {job.slot}", job.user, port.name, *counters[port.name])
        namespaces.destroy(port.name for port in spent)
        self._warden.dismiss(spent)
        with self._node.changed:
            for port in spent:
                self._node.spent.remove(port)
        self._resting += spent
        self._reuse()
        self._torn_down = time.monotonic()

    def _reuse(self, everything: bool = False) -> None:
        for port in [port for port in self._resting if everything or not self._warden.is_held(port)]:
            self._resting.remove(port)
            self._addressing.release(port)
            self._no_lease_until = 0.0
            port.forget()
            if port.index <= self._addressing.capacity:
                self._free.append(port.index)

    def _survey(self, fabric: Fabric, mend: bool) -> list[str]:
        node, self._surveyed = self._node, time.monotonic()
        moved = self._addressing.has_moved()
        for port, job in node.jobs():
            if not has_link(port.name):
                log.error("someone has deleted %s: the job in %s has no network", port.name, job.slot)
        with node.changed:
            broken = [port for port in node.ready if moved or not (has_link(port.name) and port.namespace.exists())]
            if mend:
                node.ready = deque(port for port in node.ready if port not in broken)
                node.spent += broken
        # A spent port keeps its rows until the next turn-over, and a job's labels follow it by a moment.
        faults = [f"namespace {port.name} is broken or out of date" for port in broken] + [
            fault for fault in fabric.drift(self._shares(node.spent)) if not node.stale
        ]
        if mend and faults:
            log.warning("mending: %s", "; ".join(faults[:10]))
            self._repair(fabric)
        return faults

    def _connect(self) -> Fabric:
        self._warden.guard()
        self._fabric = Fabric(self._node.settings, self._addressing)
        self._vswitchd = os.pidfd_open(self._fabric.vswitchd)
        self._node.events.register(self._vswitchd, select.EPOLLIN)
        self._repair(self._fabric)
        return self._fabric

    def _disconnect(self) -> None:
        if self._fabric:
            self._fabric.close()
        if self._vswitchd >= 0:
            os.close(self._vswitchd)
        self._fabric, self._vswitchd = None, -1

    def _repair(self, fabric: Fabric) -> None:
        with self._node.changed:
            shares, spent = self._shares(), list(self._node.spent)
        fabric.repair(shares)
        self._put_leaves(shares)
        self._tear_down(spent)

    def _close_if_idle(self) -> bool:
        with self._node.changed:
            if self._node.busy or self._node.waiting:
                return False
            self._node.spent += self._node.ready
            self._node.ready.clear()
            self._node.report(CHANGING)
            return True

    def _dismantle(self) -> None:
        self._disconnect()
        self._tear_down(list(self._node.spent))
        self._fabric = Fabric(self._node.settings, self._addressing)
        self._fabric.remove()
        self._warden.remove()
        self._reuse(everything=True)
        self._addressing.close()

    def _shares(self, others: Iterable[Port] = ()) -> Shares:
        with self._node.changed:
            everything = (*self._node.busy.values(), *self._node.ready, *others)
            return {port: share_of(port.job, self._node.settings) for port in everything}

    def _put_leaves(self, targets: Iterable[Port]) -> None:
        for port in targets:
            # A port can get its job at any moment, so its share is read under the lock.
            with self._node.changed:
                self._node.leaves.put(port, share_of(port.job, self._node.settings))

    def _port(self, index: int) -> Port:
        return Port(index, mac_of(index, self._node.settings.layout.node))


def _resolver_problem() -> str:
    """Jobs reach a resolver on the host's 127.0.0.0/8, but IPv6 has no way to route ::1."""
    if set(nameservers()) == {"::1"}:
        return "jobs can't reach ::1, the only nameserver in /etc/resolv.conf: add 127.0.0.1 or another server"
    return ""
