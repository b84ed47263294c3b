"""What the ``job_network`` module tells the agent."""

from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Layout:
    """The settings that running jobs are built on. They change only while the node is idle."""

    mode: str
    datapath: str
    mtu: int
    subnets: list[str]
    addresses: list[str]
    dhcp: bool
    bridge: str | None
    node: int
    """Sets this node's MACs apart from those of the others on its network."""


@dataclass(frozen=True)
class Policy:
    """Whose a job is, what it may do, and who wants to know."""

    domain: str
    projects: list[str]
    members: dict[str, list[str]]
    """The projects of each user, the default first."""
    rules: list[dict[str, Any]]
    site_networks: list[str]
    job_space: dict[str, Any]
    """The addresses of the whole site's jobs."""
    condor_hosts: list[str]
    controllers: list[str]
    block_size: int
    """Of each project's source ports under NAT, or 0 if no switch looks at them."""

    def whose(self, user: str, asked: str = "") -> tuple[str, str]:
        """The user as rules spell them, and their project: the one ``asked`` for only if they are in it."""
        name, at, domain = user.rpartition("@")
        projects = self.members.get(user := f"{name}{at}{domain.lower()}", [""])
        return user, next((each for each in projects if each.lower() == asked.lower()), projects[0])


@dataclass(frozen=True)
class Settings:
    enabled: bool
    layout: Layout
    bandwidth: int
    floor: int
    ready: int
    loopback_ports: list[int]
    condor_port: int
    uplink: str
    policy: Policy

    @property
    def total(self) -> int:
        """The rate that all jobs share."""
        return self.bandwidth + self.floor

    @classmethod
    def of(cls, values: dict[str, Any]) -> Self:
        return cls(**{**values, "layout": Layout(**values["layout"]), "policy": Policy(**values["policy"])})
