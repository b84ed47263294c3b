"""What modules can ask of the agent."""

import time
from dataclasses import replace
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.job_queues import MIN_LIMIT
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import to_mbit

from larkpool.agent import namespaces
from larkpool.agent.keeper import Keeper
from larkpool.agent.node import CHANGING, FULL, STARTING, Node
from larkpool.agent.ports import Job, Port
from larkpool.agent.shares import share_of
from larkpool.shared.service import Commands


class Control:
    def __init__(self, node: Node, keeper: Keeper, identity: dict[str, Any], pending: bool) -> None:
        self._node = node
        self._keeper = keeper
        self._identity = identity
        self._pending = pending

    def commands(self) -> Commands:
        return {"status": self._status, "jobs": self._jobs, "limit": self._limit}

    def _status(self, survey: bool = False, mend: bool = False) -> dict[str, Any]:
        drift = self._keeper.survey(mend) if survey else []
        node = self._node
        problem = node.problem
        return {
            **self._identity,
            "problem": problem,
            "passing": problem in (STARTING, CHANGING),
            # A node that is full is busy, not broken.
            "settled": problem in ("", FULL) and bool(node.busy or not self._pending),
            "pending": self._pending,
            "warnings": [],
            "jobs": len(node.busy),
            "drift": drift,
        }

    def _jobs(self) -> dict[str, Any]:
        self._node.name_jobs()
        counters = namespaces.counters()
        return {
            "time": time.monotonic(),
            "bandwidth": to_mbit(self._node.settings.bandwidth),
            "problem": self._node.problem,
            "jobs": [self._describe(port, job, counters) for port, job in self._node.jobs()],
        }

    def _limit(self, queue: int, pid: int, rate: int, apply: bool) -> dict[str, Any]:
        """``pid`` makes sure that the queue still belongs to the job that the caller saw."""
        if type(rate) is not int or not (rate == 0 or rate >= MIN_LIMIT):
            raise ValueError(f"a job's rate must be at least {to_mbit(MIN_LIMIT)} Mbit/s")
        for port, job in self._node.jobs():
            if (port.index, job.pid) == (queue, pid):
                if apply:
                    self._node.set_limit(port, job, rate)
                    self._keeper.flush()
                return self._describe(port, replace(job, limit=rate), namespaces.counters())
        raise ValueError("that job has just ended")

    def _describe(self, port: Port, job: Job, counters: dict[str, tuple[int, int]]) -> dict[str, Any]:
        bytes_in, bytes_out = counters.get(port.name, (0, 0))
        return {
            "job": job.id,
            "global_job_id": job.global_id,
            "user": job.user,
            "slot": job.slot,
            "starter_pid": job.pid,
            "namespace": port.name,
            "addresses": port.ips,
            "queue": port.index,
            "requested": to_mbit(job.requested),
            "rate": to_mbit(job.limit) or None,
            "guaranteed": to_mbit(min(job.reserved, share_of(job, self._node.settings).min_rate)) if job.limit else 0,
            "bytes_in": bytes_in,
            "bytes_out": bytes_out,
        }
