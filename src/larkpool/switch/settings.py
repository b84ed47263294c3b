"""What the ``sdn_switch`` module tells the keeper."""

from dataclasses import dataclass
from typing import Any, Self

from ansible_collections.larkpool.htcondor.plugins.module_utils.wan_queues import Queue


@dataclass(frozen=True)
class Settings:
    enabled: bool
    datapath: str
    wan_port: str
    site_ports: list[str]
    rate: int
    queues: list[Queue]
    controllers: list[str]
    targets: list[str]
    """Their addresses. Open vSwitch takes no names."""

    @classmethod
    def of(cls, values: dict[str, Any]) -> Self:
        return cls(**{**values, "queues": [Queue(**each) for each in values["queues"]]})
