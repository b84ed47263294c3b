"""The node's ports and jobs. This is the start path: it only hands out what the keeper has made ready."""

import logging
import os
import select
import threading
import time
from collections import deque

from larkpool.agent import startd
from larkpool.agent.meter import Meter
from larkpool.agent.ports import Job, Port
from larkpool.agent.settings import Settings
from larkpool.agent.shaping import Leaves
from larkpool.agent.shares import share_of
from larkpool.shared.system import NetworkError, start_time

log = logging.getLogger(__name__)

STARTING = "the node agent is starting"
CHANGING = "job networking is being changed"
NO_LEASE = "no DHCP server has an address for a job"
FULL = "every address for jobs on this node is in use"
_ATTACH_PATIENCE = 60


class Node:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.changed = threading.Condition()
        """Guards everything below, and is notified when a port becomes ready or the problem changes."""
        self.problem = STARTING
        self.ready: deque[Port] = deque()
        self.busy: dict[int, Port] = {}
        """By a descriptor that becomes readable when the job's starter exits."""
        self.spent: list[Port] = []
        """Ports to tear down. None is used twice."""
        self.waiting = 0
        self.stale = False
        """Whether a job's queue rows are behind its record."""
        self.leaves = Leaves()
        self._meter = Meter()
        self.events = select.epoll()
        self.alarm = os.eventfd(0, os.EFD_NONBLOCK)
        self.events.register(self.alarm, select.EPOLLIN)

    def wake_keeper(self) -> None:
        os.eventfd_write(self.alarm, 1)

    def report(self, problem: str) -> None:
        with self.changed:
            if problem != self.problem:
                log.info("%s", f"taking no new jobs: {problem}" if problem else "ready for jobs")
                self.problem = problem
                self.changed.notify_all()

    def jobs(self) -> list[tuple[Port, Job]]:
        with self.changed:
            return [(port, port.job) for port in self.busy.values() if port.job]

    def identify(self, pid: int, claim: startd.Claim) -> Job:
        """A slot without Bandwidth can hold no request, so only the others wait for the startd's answer."""
        job = Job(pid, start_time(pid) or 0, claim.startd, claim.slot, claim.user, claim.bandwidth, 0, 0)
        if claim.bandwidth:
            job.requested = claim.bandwidth
            if found := _ask_startd(claim.startd, claim.slot).get(claim.slot):
                job.id, job.global_id = found.id, found.global_id
                if found.request is not None:
                    job.requested = min(found.request, claim.bandwidth)
            job.limit = job.requested
        return job

    def attach(self, job: Job) -> Port:
        """Give the job a port. Its cap holds on return; OVS adds the guarantee a moment later."""
        with self.changed:
            port = self._take_ready()
            try:
                port.job = job
                if job.limit:
                    self.leaves.put(port, share_of(job, self.settings))
                    self.stale = True
                port.save()
                self.watch(port, job)
            except (NetworkError, OSError):
                self.spent.append(port)
                raise
        return port

    def _take_ready(self) -> Port:
        deadline = time.monotonic() + _ATTACH_PATIENCE
        self.waiting += 1
        try:
            while self.problem or not self.ready:
                self.wake_keeper()
                if not self.changed.wait(deadline - time.monotonic()):
                    raise NetworkError(self.problem or "no namespace became ready in time")
            return self.ready.popleft()
        finally:
            self.waiting -= 1

    def watch(self, port: Port, job: Job) -> None:
        descriptor = os.pidfd_open(job.pid)
        self.busy[descriptor] = port
        self.events.register(descriptor, select.EPOLLIN)
        self._meter.add(job.pid)

    def detach(self, descriptor: int) -> None:
        """The starter behind this descriptor has exited."""
        with self.changed:
            port = self.busy.pop(descriptor)
            self.spent.append(port)
            self.events.unregister(descriptor)
            os.close(descriptor)
        if port.job:
            self._meter.remove(port.job.pid)

    def set_limit(self, port: Port, job: Job, limit: int) -> None:
        with self.changed:
            if port not in self.busy.values():
                raise NetworkError(f"job {job.id} has just ended")
            job.limit, self.stale = limit, True
            port.save()
            self.leaves.put(port, share_of(job, self.settings))

    def update_lease(self, mac: str, lease: str) -> None:
        """Record a renewal. A port that has lost its lease loses its addresses, which may be someone else's by now."""
        with self.changed:
            for port in [port for port in (*self.ready, *self.busy.values()) if port.mac == mac]:
                port.lease = lease
                if not lease and port.job:
                    log.error("the DHCP lease of the job in %s has run out: it has lost IPv4", port.job.slot)
                    port.addresses, self.stale = port.addresses[1:], True
                elif not lease:
                    self.ready.remove(port)
                    self.spent.append(port)
                if port.job:
                    port.save()
        self.wake_keeper()

    def name_jobs(self) -> None:
        """Learn the ids of the jobs that attached without a query, in one query."""
        unnamed = [(port, job) for port, job in self.jobs() if not job.id]
        answers = {address: _ask_startd(address) for address in {job.startd for _, job in unnamed}}
        with self.changed:
            for port, job in unnamed:
                # While its starter lives, the slot can't have passed to another job.
                if (found := answers[job.startd].get(job.slot)) and start_time(job.pid) == job.started:
                    job.id, job.global_id, self.stale = found.id, found.global_id, True
                    port.save()


def _ask_startd(address: str, slot: str | None = None) -> dict[str, startd.Running]:
    try:
        return startd.running(address, slot)
    except (NetworkError, OSError, ValueError) as error:
        log.warning("the startd did not say which job is in %s: %s", slot or "each slot", error)
        return {}
