"""What the ``sdn_controller`` module tells the controller."""

from dataclasses import dataclass
from typing import Any, Self

from ansible_collections.larkpool.htcondor.plugins.module_utils import wan_bridge


@dataclass(frozen=True, eq=False)
class SwitchSettings:
    hardware: bool
    outbound: dict[str, int]
    """The number of each queue, by its name."""
    inbound: dict[str, int]
    userspace: bool = False
    wan_port: int = wan_bridge.WAN_PORT
    table: int = 0
    table_size: int | None = None


@dataclass(frozen=True)
class Settings:
    name: str
    domain: str
    projects: list[str]
    controllers: dict[str, str]
    """Each one's address, in order of preference."""
    listen: list[str]
    expiry: int
    site_networks: list[str]
    job_space: dict[str, Any]
    switches: dict[str, SwitchSettings]
    reporters: dict[str, dict[str, Any]]
    """By ``KIND:NAME``, the addresses that the inventory gives to each one's jobs."""
    hosts: dict[str, str]
    """By address, the inventory's hosts."""

    @classmethod
    def of(cls, values: dict[str, Any]) -> Self:
        switches = {name: SwitchSettings(**each) for name, each in values["switches"].items()}
        return cls(**{**values, "switches": switches})
