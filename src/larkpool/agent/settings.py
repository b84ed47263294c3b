"""What the ``job_network`` module tells the agent."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from ansible_collections.larkpool.htcondor.plugins.module_utils.agent_client import VERSION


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
class Settings:
    enabled: bool
    layout: Layout
    bandwidth: int
    floor: int
    ready: int
    loopback_ports: list[int]
    condor_port: int

    @property
    def total(self) -> int:
        """The rate that all jobs share."""
        return self.bandwidth + self.floor

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        values = json.loads(text)
        del values["version"]
        return cls(**{**values, "layout": Layout(**values["layout"])})

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)})
