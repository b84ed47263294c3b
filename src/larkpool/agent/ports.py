"""A port: one namespace on the bridge, and the job that has it.

A port's index gives its names, its MAC, its OpenFlow port and its queue. The record of a port with a job or a
lease is kept under /run, so that it outlives the agent but not the jobs.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT

from larkpool.shared import service

MAX_PORTS = 2000
PREFIX = "larkj"
NAMESPACES = Path("/run/netns")
RECORDS = Path(AGENT.run_dir, "jobs")


@dataclass
class Job:
    pid: int
    started: int
    startd: str
    slot: str
    user: str
    reserved: int
    """What the slot holds of the node's Bandwidth."""
    requested: int
    limit: int
    """The cap in force, which an operator can change. 0 is no cap."""
    id: str = ""
    global_id: str = ""
    """Both are empty until the startd has been asked. Till then ``user`` is the one who claimed the slot."""
    project: str = ""
    shadow: str = ""
    """The address of its access point."""
    confined: bool = False
    """Whether its namespace may have rules in it."""


@dataclass(eq=False)
class Port:
    index: int
    mac: str
    addresses: list[str] = field(default_factory=list)
    """With their prefix lengths, IPv4 first."""
    lease: str = ""
    job: Job | None = None

    @property
    def name(self) -> str:
        """Of the namespace, and of the veth's end on the bridge."""
        return f"{PREFIX}{self.index}"

    @property
    def namespace(self) -> Path:
        return NAMESPACES / self.name

    @property
    def ips(self) -> list[str]:
        return [address.partition("/")[0] for address in self.addresses]

    @property
    def loopback_ip(self) -> str:
        """The source address from which this job reaches services on the host's loopback."""
        return f"127.76.{self.index >> 8}.{self.index & 255}"

    def save(self) -> None:
        service.store(RECORDS / f"{self.index}.json", asdict(self))

    def forget(self) -> None:
        (RECORDS / f"{self.index}.json").unlink(missing_ok=True)


def recorded() -> Iterator[Port]:
    for path in RECORDS.glob("*.json"):
        values = service.load(path)
        yield Port(**{**values, "job": values["job"] and Job(**values["job"])})
