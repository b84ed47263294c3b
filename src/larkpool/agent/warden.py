"""Holds each job to the node's rules from before its first packet, and tells the controller of it afterwards."""

import logging
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import network_rules
from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import Identity
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT, STATE_DIR
from ansible_collections.larkpool.htcondor.plugins.module_utils.network_rules import ISOLATE, Rule

from larkpool.agent import confinement, namespaces, port_blocks, rulebook
from larkpool.agent.job_table import JobTable
from larkpool.agent.node import Node
from larkpool.agent.peers import Peers
from larkpool.agent.ports import Job, Port
from larkpool.agent.surroundings import Surroundings
from larkpool.shared import nftables, service
from larkpool.shared.protocol import Message
from larkpool.shared.reporter import Reporter
from larkpool.shared.system import NetworkError, inside

log = logging.getLogger(__name__)

_HELD_FILE = Path(STATE_DIR, "held.json")
_HOST_LOOPBACK = "127.0.0.0/8"
_MOST_LABELS = 16
_PAUSE = 60.0


def key_of(port: Port) -> str:
    return f"job:{port.index}"


class Warden:
    def __init__(self, node: Node) -> None:
        self._node, self._settings, self._policy = node, node.settings, node.settings.policy
        self._behind_nat = node.settings.layout.mode == "nat"
        self._site = [*self._policy.site_networks, *node.settings.layout.subnets, _HOST_LOOPBACK]
        self._lock = threading.RLock()
        self.rulebook = rulebook.Rulebook(self._policy)
        self.reporter = Reporter(
            Identity(AGENT.name),
            self._policy.controllers,
            self._count,
            handlers={"peers": self._hear_of_peers, "released": self._hear_of_release},
            answers={"verdict": self.verdict},
            held_file=_HELD_FILE,
        )
        self._blocks = port_blocks.Blocks(self._settings, self.reporter.is_held)
        self._table = JobTable(self._settings)
        self._around = Surroundings()
        self._jobs: dict[Port, Job] = {}
        self._admitted: dict[Port, list[str]] = {}
        """The addresses that each job had when it was last looked at."""
        self._local: set[str] = set()
        self._unbound: dict[Port, str] = {}
        """Why a running job's rules are not in force."""
        self._refusal, self._refused_at = "", 0.0
        self._scripts: dict[Port, list[str]] = {}
        self._peers = Peers(bool(self._policy.controllers))
        self._zones: dict[str, int] = {}
        self._reported_blocks: set[str] = set()
        self._enforcing = self._started = False

    def problem(self) -> str:
        """Why the node should take no jobs. After it has turned one away, it tries again now and then."""
        recent = self._refusal if time.monotonic() - self._refused_at < _PAUSE else ""
        return next(iter(list(self._unbound.values())), recent)

    def admit(self, port: Port, job: Job) -> None:
        """Before the starter has the namespace."""
        if self.rulebook.rules and not job.id:
            self.name_jobs()
        with self._lock:
            # A starter that was killed while it waited has been seen off already.
            if not self._node.is_busy(port):
                raise NetworkError("the starter has gone")
            try:
                if self.rulebook.rules and not job.id:
                    raise NetworkError("the startd does not say whose a job is, and there are rules that may bind it")
                self._take(port, job)
            except NetworkError as error:
                self._refusal, self._refused_at = str(error), time.monotonic()
                raise

    def dismiss(self, ports: Sequence[Port]) -> None:
        """Once their namespaces are gone, and before their addresses are used again."""
        with self._lock:
            gone = [ip for port in ports for ip in self._admitted.pop(port, ())]
            for port in ports:
                for each in (self._jobs, self._scripts, self._unbound):
                    each.pop(port, None)
                self.reporter.drop(key_of(port))
            if gone:
                self._forget(gone)
                self._follow_blocks()

    def is_held(self, port: Port) -> bool:
        """Whether a switch or another node may still take the port's addresses for its last job's."""
        return self.reporter.is_held(key_of(port))

    def guard(self) -> None:
        """Put the rules in force at first, and back if someone has removed them."""
        with self._lock:
            if not self._started:
                self._around = Surroundings.look(self._settings, bool(self.rulebook.rules))
                for port, job in self._node.jobs():
                    job.user, job.project = self._policy.whose(job.user, job.project)
                    self._note(port, job)
                    if job.confined:
                        self._scripts[port] = []
            for port, job in list(self._jobs.items()):
                if lost := [ip for ip in self._admitted[port] if ip not in port.ips]:
                    self._forget(lost)
                    self._note(port, job)
                    self._report(port, job)
            if self._unbound or not self._enforcing:
                self._enforce()
            elif drift := self._table.drift():
                log.warning("mending: %s", drift[0])
                self._table.rewrite()
            if not self._started:
                self._started = True
                self.reporter.start()
            self._peers.save()

    def look_around(self) -> None:
        """Follow changes of addresses and names."""
        around = Surroundings.look(self._settings, bool(self.rulebook.rules))
        with self._lock:
            if self._started and around != self._around:
                self._around, self._enforcing = around, False

    def name_jobs(self) -> None:
        """Ask the startd about the jobs that started without a query."""
        named = self._node.name_jobs()
        with self._lock:
            for port in named:
                if port in self._jobs and self._node.is_busy(port):
                    self._take(port, self._jobs[port])

    def change_rules(self, rules: list[Rule]) -> None:
        self._node.name_jobs()
        around = Surroundings.look(self._settings, with_rules=True)
        with self._lock:
            self.rulebook.replace_live(rules)
            self._around, self._enforcing = around, False
            self.guard()
            if self._unbound:
                raise NetworkError(self.problem())

    def remove(self) -> None:
        self._table.remove()
        self._blocks.remove()

    def verdict(self, key: str, address: str, port: int | None, protocol: str) -> dict[str, Any]:
        """What the rules make of a job's traffic to a destination."""
        with self._lock:
            own, job = next(((each, job) for each, job in self._jobs.items() if key_of(each) == key), (None, None))
            if not (own and job):
                return {"allowed": False, "why": "the job has just ended"}
            if own in self._unbound:
                return {"allowed": True, "why": self._unbound[own]}
            target, rules = ip_address(address), self.rulebook.binding(job.user, job.project)
            for rule in (rule for rule in rules if rule["action"] != ISOLATE):
                if why := network_rules.refusal(rule, target, port, protocol, self._site):
                    return {"allowed": False, "why": f"{rulebook.label(rule)}: {why}"}
            if self.rulebook.isolating and str(target) not in self._around.condor and self._table.is_for_jobs(target):
                zone = self._table.zones.get(str(target))
                if zone != self._zone(job.user, job.project):
                    whose = "another user's job" if zone else "no job that this node knows of"
                    return {"allowed": False, "why": f"isolation is on, and {target} belongs to {whose}"}
            passed = f"it passes {', '.join(map(rulebook.label, rules))}" if rules else "no rule binds this job"
            return {"allowed": True, "why": passed}

    def _note(self, port: Port, job: Job) -> None:
        self._jobs[port], self._admitted[port] = job, port.ips
        self._local.update(port.ips)

    def _take(self, port: Port, job: Job) -> None:
        self._note(port, job)
        self._confine(port, job)
        self._follow_blocks()
        self._table.change(*self._places([port]))
        self._report(port, job)

    def _forget(self, addresses: Sequence[str]) -> None:
        self._local.difference_update(addresses)
        self._table.change(dict.fromkeys(addresses), dict.fromkeys(addresses))

    def _enforce(self) -> None:
        unbound = {}
        for port, job in self._jobs.items():
            try:
                self._confine(port, job)
            except (NetworkError, OSError) as error:
                if self._node.is_busy(port):
                    unbound[port] = f"the rules for job {job.id or job.slot} are not in force: {error}"
        self._unbound = unbound
        self._follow_blocks(always_report=True)
        listening = self.rulebook.isolating and not self._behind_nat
        if listening:
            self.reporter.put("peers", {"kind": "peers"})
        else:
            self.reporter.drop("peers")
            self._peers.forget()
        zones, blocks = self._places(self._jobs)
        zones = {address: self._zone(*whose) for address, whose in self._peers.known.items()} | zones
        self._table.replace(self.rulebook.isolating, self._around.condor, self._around.controllers, zones, blocks)
        for port, job in self._jobs.items():
            self._report(port, job)
        self._enforcing = True

    def _confine(self, port: Port, job: Job) -> None:
        rules = [rule for rule in self.rulebook.binding(job.user, job.project) if rule["action"] != ISOLATE]
        condor = [*self._around.condor, *filter(None, [job.shadow])]
        uids = {0, service.uid_of("condor") or 0} if rules else ()
        script = confinement.script(rules, self._site, condor, self._around.resolvers, uids)
        if script != self._scripts.get(port, nftables.without(confinement.TABLE)) and port.namespace.exists():
            if rules and not job.confined:
                with self._node.changed:
                    job.confined = True
                    port.save()
            with inside(port.namespace):
                nftables.apply(script)
            self._scripts[port] = script

    def _zone(self, user: str, project: str) -> int | None:
        """An isolated user has a zone alone, and all others share one."""
        if not self.rulebook.isolating:
            return None
        alone = any(rule["action"] == ISOLATE for rule in self.rulebook.binding(user, project))
        return self._zones.setdefault(user, len(self._zones) + 2) if alone else 1

    def _places(self, ports: Iterable[Port]) -> tuple[dict[str, int | None], dict[str, int | None]]:
        jobs = {ip: self._jobs[port] for port in ports for ip in port.ips}
        zones = {ip: self._zone(job.user, job.project) for ip, job in jobs.items()}
        return zones, {ip: self._blocks.by_project.get(job.project) for ip, job in jobs.items()}

    def _follow_blocks(self, always_report: bool = False) -> None:
        running = dict.fromkeys(job.project for job in self._jobs.values() if job.project)
        if not (self._blocks.follow(running) or always_report):
            return
        size, keys = self._policy.block_size, set()
        for project, first in self._blocks.by_project.items():
            entry = {"kind": "block", "project": project, "addresses": self._around.nat, "first": first, "count": size}
            self.reporter.put(key := port_blocks.key_of(first), entry, hold=True)
            keys.add(key)
        for key in self._reported_blocks - keys:
            self.reporter.drop(key)
        self._reported_blocks = keys
        if self._enforcing:
            self._table.change(*self._places(self._jobs))
            for port, job in self._jobs.items():
                self._report(port, job)

    def _report(self, port: Port, job: Job) -> None:
        self.reporter.put(key_of(port), self.entry(port, job), hold=not self._behind_nat)

    def entry(self, port: Port, job: Job) -> dict[str, Any]:
        block = self._blocks.by_project.get(job.project)
        return {
            "kind": "job",
            "user": job.user,
            "project": job.project,
            "job": job.id,
            "global_job_id": job.global_id,
            "slot": job.slot,
            "addresses": [] if self._behind_nat else port.ips,
            "block": port_blocks.key_of(block) if block else "",
            "rules": [
                rulebook.label(rule)[:1000] for rule in self.rulebook.binding(job.user, job.project)[:_MOST_LABELS]
            ],
        }

    def warnings(self) -> list[str]:
        found = [
            f"an operator's rule is in force: {network_rules.describe(rule)}. It stays until network_policy lifts it"
            for rule in self.rulebook.live
        ]
        with self._lock:
            lacking = {job.project for job in self._jobs.values() if job.project} - self._blocks.by_project.keys()
        if lacking and port_blocks.of(self._settings):
            found.append(f"no source ports are left for {', '.join(sorted(lacking))}: lower job_network_project_ports")
        return found + self.reporter.warnings()

    def _count(self) -> Mapping[str, Sequence[int]]:
        try:
            self.name_jobs()
        except NetworkError as error:
            log.error("%s", error)
        counters = namespaces.counters()
        return {key_of(port): counters[port.name] for port, _ in self._node.jobs() if port.name in counters}

    def _hear_of_peers(self, message: Message) -> None:
        with self._lock:
            if not self.rulebook.isolating:
                return
            news = self._peers.hear(message, self._local)
            zones = {ip: self._zone(*whose) if whose else None for ip, whose in news.items()}
            try:
                self._table.change(zones, {})
            except NetworkError as error:
                log.error("%s", error)

    def _hear_of_release(self, _message: Message) -> None:
        self._node.wake_keeper()
        with self._lock:
            try:
                self._follow_blocks()
            except NetworkError as error:
                log.error("%s", error)
