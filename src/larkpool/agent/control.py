"""What modules can ask of the agent."""

import threading
import time
from dataclasses import replace
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import accounting, network_rules
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_queues import MIN_LIMIT, matching
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import to_mbit

from larkpool.agent import namespaces, rulebook
from larkpool.agent.keeper import Keeper
from larkpool.agent.node import CHANGING, FULL, RESTING, STARTING, Node
from larkpool.agent.ports import Job, Port
from larkpool.agent.shares import share_of
from larkpool.agent.warden import Warden, key_of
from larkpool.shared.service import Commands


class Control:
    def __init__(self, node: Node, keeper: Keeper, warden: Warden, identity: dict[str, Any], pending: bool) -> None:
        self._node = node
        self._keeper = keeper
        self._warden = warden
        self._changing_rules = threading.Lock()
        self._identity = identity
        self._pending = pending

    def commands(self) -> Commands:
        return {
            "status": self._status,
            "jobs": self._jobs,
            "limit": self._limit,
            "rule": self._rule,
            "policy": self._policy,
        }

    def _status(self, survey: bool = False, mend: bool = False) -> dict[str, Any]:
        drift = self._keeper.survey(mend) if survey else []
        node = self._node
        problem = node.problem
        return {
            **self._identity,
            "problem": problem,
            "passing": problem in (STARTING, CHANGING),
            # A node that is full is busy, not broken.
            "settled": problem in ("", FULL, RESTING) and bool(node.busy or not self._pending),
            "pending": self._pending,
            "live_rules": [network_rules.describe(rule) for rule in self._warden.rulebook.live],
            "warnings": self._warden.warnings(),
            "jobs": len(node.busy),
            "drift": drift,
        }

    def _jobs(self) -> dict[str, Any]:
        self._warden.name_jobs()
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

    def _rule(self, rule: dict[str, Any], present: bool, apply: bool) -> dict[str, Any]:
        book, policy = self._warden.rulebook, self._node.settings.policy
        if present and not self._node.settings.enabled:
            raise ValueError("job networking is off on this node, so no rule could bind its new jobs")
        with self._changing_rules:
            before, after = book.live, book.with_change(rule, present)
            if apply and after != before:
                self._warden.change_rules(after)
        named = network_rules.parse_rule({**rule, "projects": [], "everyone": not rule.get("users")}, policy.domain, ())
        projects = {name.strip().lower() for name in rule.get("projects") or ()}
        whom = [(user, project) for user in named["users"] for project in policy.members.get(user, [""])]
        whom += [("", name) for name in policy.projects if name.lower() in projects]
        others = [each for each in (*policy.rules, *after) if each["action"] == rule["action"]]
        remaining = [each for one in whom for each in network_rules.binding(others, *one)] if whom else others
        return {
            "before": before,
            "after": after,
            "remaining": [] if present else sorted(set(map(rulebook.label, remaining))),
            "jobs": [job.id for _, job in self._node.jobs() if network_rules.binding(after, job.user, job.project)],
        }

    def _policy(self, job: str, user: str, project: str, destination: dict[str, Any] | None) -> dict[str, Any]:
        self._warden.name_jobs()
        policy = self._node.settings.policy
        user = user and accounting.identity(user, policy.domain)
        project = project and network_rules.project_named(project, {name.lower(): name for name in policy.projects})
        rows = [
            {**self._warden.entry(port, each), "addresses": port.ips, "key": key_of(port)}
            for port, each in self._node.jobs()
            if user in ("", each.user) and project in ("", each.project)
        ]
        rows = matching(rows, job) if job else rows
        for row in rows:
            key = row.pop("key")
            del row["kind"], row["block"]
            if destination:
                row["verdict"] = self._warden.verdict(key, **destination)
        return {"jobs": rows, "rules": self._warden.rulebook.rules, "controller": self._warden.reporter.controller}

    def _describe(self, port: Port, job: Job, counters: dict[str, tuple[int, int]]) -> dict[str, Any]:
        bytes_in, bytes_out = counters.get(port.name, (0, 0))
        return {
            "job": job.id,
            "global_job_id": job.global_id,
            "user": job.user,
            "project": job.project,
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
