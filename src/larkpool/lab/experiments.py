"""Real jobs and transfer clients compete for the link of inventories/wan, and the far host counts what crosses it."""

import contextlib
import itertools
import re
import statistics
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from larkpool.lab import Job, Lab, LabError, wait_until
from larkpool.lab.report import TCP_SHARES
from larkpool.lab.rootfs import IPERF_PORTS

JOB, GRIDFTP, XROOTD = "job", "GridFTP", "XRootD"
USERS = {"cms": "user1", "other": "user2"}
"""By project. Every other queue is that of the directory of its name."""
_SETTLE, _SAMPLE_EVERY, _LONGEST = 2.0, 0.25, 180
_SOCKET = re.compile(r"(\S+ +\S+) +cgroup:\S*/(\S+)\.service (.*)")
# A server stays busy for a moment after its client has gone.
_ports = itertools.cycle(IPERF_PORTS)


@dataclass(frozen=True)
class Flow:
    """One job or transfer, which sends as fast as it can."""

    kind: str
    queue: str
    streams: int = 1
    delay: float = 0
    """Seconds for which a transfer lets the others run first."""

    @property
    def label(self) -> str:
        return f"{self.kind} x{self.streams}" if self.streams > 1 else self.kind


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    flows: Sequence[Flow]
    shares: Mapping[str, float]
    """The Mbit/s that each queue should have."""
    inbound: bool = False
    ip: int = 4
    seconds: float = 8
    """For how long rates are measured, once every flow is under way."""

    def expected(self, queue: str) -> float:
        return self.shares[queue] * TCP_SHARES[self.ip]


@dataclass
class Outcome:
    experiment: Experiment
    times: list[float] = field(default_factory=list)
    megabits: dict[Flow, list[float]] = field(default_factory=dict)
    """What each flow had delivered by each of those times."""
    steady_from: int = 0
    """The first sample that counts."""

    def of_queue(self, queue: str) -> list[Flow]:
        return [flow for flow in self.experiment.flows if flow.queue == queue]

    def delivered(self, flows: Iterable[Flow]) -> list[float]:
        return [*map(sum, zip(*(self.megabits[flow] for flow in flows), strict=True))]

    def rate(self, flows: Iterable[Flow]) -> float:
        """A slope, not a difference of two counts: TCP delivers in steps whenever it has lost a packet."""
        start = self.steady_from
        return statistics.linear_regression(self.times[start:], self.delivered(flows)[start:]).slope

    def error(self, queue: str) -> float:
        return self.rate(self.of_queue(queue)) / self.experiment.expected(queue) - 1


PROJECT_SHARES = {"cms": 8, "other": 4}
DIRECTORY_SHARES = {"test1": 4, "test2": 2, "test3": 1}
SHOWN = (
    Experiment("projects", "Jobs of two projects upload", [Flow(JOB, name) for name in USERS], PROJECT_SHARES),
    Experiment(
        "directories",
        "GridFTP clients download from three directories",
        [Flow(GRIDFTP, name, delay=3 * number) for number, name in enumerate(DIRECTORY_SHARES)],
        DIRECTORY_SHARES,
    ),
    Experiment(
        "together",
        "GridFTP joins the jobs, within each project's share",
        [*(Flow(JOB, name) for name in USERS), *(Flow(GRIDFTP, name, 4, delay=5) for name in USERS)],
        PROJECT_SHARES,
    ),
)


class _Traffic:
    """Each flow's far end is a systemd unit on wan, whose sockets say how much has been delivered."""

    def __init__(self, lab: Lab, experiment: Experiment) -> None:
        self._lab, self._wan, self._experiment = lab, lab["wan"], experiment
        self._jobs: list[Job] = []
        self._clients: list[str] = []
        self._counter = re.compile(rf"\bbytes_{'acked' if experiment.inbound else 'received'}:(\d+)")
        self._sockets: dict[tuple[str, str], int] = {}
        self._connected: set[str] = set()
        self.units: dict[Flow, str] = {}

    def start(self, flow: Flow) -> None:
        user, experiment = USERS.get(flow.queue, USERS["cms"]), self._experiment
        if flow.kind == JOB:
            port = next(_ports)
            # The server gives up on a client none of whose blocks has arrived whole in the first second.
            options = f"-{experiment.ip} --port {port} --time {_LONGEST} --length 4k --parallel {flow.streams}"
            iperf = f"exec iperf3 --client wan {options}{' --reverse' * experiment.inbound}"
            self._jobs.append(self._lab["ap1"].submit(iperf, user=user))
            self.units[flow] = f"iperf3@{port}"
            return
        self.units[flow] = unit = f"transfer-{time.monotonic_ns()}"
        self._clients.append(unit)
        limits = [f"--property=RuntimeMaxSec={_LONGEST}", "--property=KillSignal=SIGKILL"]
        self._wan.run(["systemd-run", "--collect", f"--unit={unit}", f"--uid={user}", *limits, *self._client(flow)])

    def _client(self, flow: Flow) -> list[str]:
        inbound, ip = self._experiment.inbound, self._experiment.ip
        directory = "data" if flow.queue in USERS else flow.queue
        path = f"/{directory}/{f'upload-{flow.queue}-{flow.kind}' if inbound else '200MB'}"
        if flow.kind == GRIDFTP:
            parallel = ["-parallel", str(flow.streams)] * (flow.streams > 1)
            command, url = ["globus-url-copy", *parallel, *["-ipv6"] * (ip == 6)], f"gsiftp://xfer1{path}"
        else:
            command = ["env", f"XRD_NETWORKSTACK=IPv{ip}", "xrdcp", "--silent", "--force", f"--streams={flow.streams}"]
            url = f"root://xfer1/{path}"
        return [*command, *(("/tmp/200MB", url) if inbound else (url, "/dev/null"))]

    def wait_for_jobs(self) -> None:
        for job in self._jobs:
            job.wait_running()

    def sample(self) -> tuple[float, dict[Flow, float]]:
        now, *lines = self._wan.out("date +%s.%N; ss --no-header --oneline --tcp --info --numeric --cgroup").split("\n")
        matches = list(filter(None, map(_SOCKET.search, lines)))
        self._connected = {match[2] for match in matches}
        for match in matches:
            if counted := self._counter.search(match[3]):
                self._sockets[match[2], " ".join(match[1].split())] = int(counted[1])
        return float(now), {
            flow: 8e-6 * sum(count for (unit, _), count in self._sockets.items() if unit == self.units.get(flow))
            for flow in self._experiment.flows
        }

    def is_connected(self, flow: Flow) -> bool:
        return self.units.get(flow) in self._connected

    def failure(self, flow: Flow) -> LabError:
        log = self._wan.out(["journalctl", "--lines=8", "--output=cat", f"--unit={self.units[flow]}"], check=False)
        return LabError(f"the {flow.kind} of the queue {flow.queue} moves no data. On wan, its far end said:\n{log}")

    def close(self) -> None:
        """A server is restarted, since a job that is removed can't tell it to stop sending."""
        for job in self._jobs:
            job.remove()
        self._wan.run(["systemctl", "stop", *self._clients], check=False)
        self._wan.run(["systemctl", "restart", *(set(self.units.values()) - set(self._clients))], check=False)


def prepare(lab: Lab) -> None:
    files = " ".join(f"/{directory}/200MB" for directory in ("data", *DIRECTORY_SHARES))
    lab["xfer1"].run(f"truncate --size=200MB {files}")
    lab["wan"].run("truncate --size=200MB /tmp/200MB")


def perform(lab: Lab, experiment: Experiment) -> Outcome:
    """The clock starts when the jobs send, since the negotiator decides when that is."""
    outcome = Outcome(experiment, megabits={flow: [] for flow in experiment.flows})
    jobs = [flow for flow in experiment.flows if flow.kind == JOB]
    with contextlib.closing(_Traffic(lab, experiment)) as traffic:
        for flow in jobs:
            traffic.start(flow)
        traffic.wait_for_jobs()
        wait_until(lambda: all(map(_under_way, map(traffic.sample()[1].get, jobs))), "the jobs to reach wan", 60)
        began, steady = traffic.sample()[0], None
        while steady is None or outcome.times[-1] < steady + experiment.seconds:
            now, counts = traffic.sample()
            outcome.times.append(now := now - began)
            for flow, count in counts.items():
                outcome.megabits[flow].append(count)
                if flow not in traffic.units and flow.delay <= now:
                    traffic.start(flow)
                has_ended = _under_way(count) and not traffic.is_connected(flow)
                if has_ended or (not _under_way(count) and now > flow.delay + 30):
                    raise traffic.failure(flow)
            if steady is None and all(map(_under_way, counts.values())):
                steady = now + _SETTLE
            if steady is None or now < steady:
                outcome.steady_from += 1
            time.sleep(_SAMPLE_EVERY)
    return outcome


def _under_way(megabits: float | None) -> bool:
    """More than a login takes."""
    return (megabits or 0) > 0.5
