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
RESTING = "every free address for jobs waits for the controller to take its last job off the WAN switch"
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

    def is_busy(self, port: Port) -> bool:
        with self.changed:
            return port in self.busy.values()

    def identify(self, pid: int, claim: startd.Claim, for_certain: bool) -> Job:
        """Most jobs need no query: a slot without Bandwidth can hold no request, and a user has one project.

        Rules need the user ``for_certain``, as a claim can pass between the users of one accounting group.
        """
        job = Job(pid, start_time(pid) or 0, claim.startd, claim.slot, "", claim.bandwidth, claim.bandwidth, 0)
        job.user, job.project = self.settings.policy.whose(claim.user)
        unsure = len(self.settings.policy.members.get(job.user, ())) > 1 and self.settings.policy.controllers
        if (claim.bandwidth or for_certain or unsure) and (
            found := _ask_startd(claim.startd, claim.slot).get(claim.slot)
        ):
            self._name(job, found)
            if found.request is not None:
                job.requested = min(found.request, claim.bandwidth)
        job.limit = job.requested
        return job

    def _name(self, job: Job, found: startd.Running) -> None:
        job.id, job.global_id = found.id, found.global_id
        job.user, job.project = self.settings.policy.whose(found.user or job.user, found.project)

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
            if not self.is_busy(port):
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

    def name_jobs(self) -> list[Port]:
        """Learn the ids of the jobs that attached without a query, in one query. Returns their ports."""
        unnamed = [(port, job) for port, job in self.jobs() if not job.id]
        answers = {address: _ask_startd(address) for address in {job.startd for _, job in unnamed}}
        with self.changed:
            for port, job in unnamed:
                # While its starter lives, the slot can't have passed to another job.
                if (found := answers[job.startd].get(job.slot)) and start_time(job.pid) == job.started:
                    self._name(job, found)
                    self.stale = True
                    port.save()
        return [port for port, job in unnamed if job.id]


def _ask_startd(address: str, slot: str | None = None) -> dict[str, startd.Running]:
    try:
        return startd.running(address, slot)
    except (NetworkError, OSError, ValueError) as error:
        log.warning("the startd did not say which job is in %s: %s", slot or "each slot", error)
        return {}
