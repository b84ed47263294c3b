"""The kernel settings that jobs' traffic needs, and a record of what they were before."""

from __future__ import annotations

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from larkpool.shared.system import set_sysctls

_NET = Path("/proc/sys/net")
_ALL_IPV6 = "ipv6/conf/all/forwarding"
_CONNECTIONS_PER_JOB = 4096
_NEIGHBOURS_PER_JOB = 64


class Record(dict[str, str]):
    """Notes of what to undo, which outlive the agent."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        with suppress(FileNotFoundError):
            self.update(json.loads(self._path.read_text()))

    def note(self, key: str, value: str) -> None:
        """Keep the first value noted for a key."""
        if key not in self:
            self[key] = value
            self._save()

    def forget(self, key: str) -> None:
        del self[key]
        self._save()

    def _save(self) -> None:
        if not self:
            self._path.unlink()
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.with_suffix(".new").write_text(json.dumps(self))
        self._path.with_suffix(".new").replace(self._path)


def read(name: str) -> str | None:
    """A setting under ``net/``, or None if it, or its interface, does not exist."""
    try:
        return (_NET / name).read_text().strip()
    except FileNotFoundError:
        return None


def _routed_interfaces() -> set[str]:
    return {line.split()[0] for line in Path("/proc/net/route").read_text().splitlines()[1:]}


def make_room(jobs: int, *, tracked: bool) -> None:
    """Enlarge the tables that all of a machine's namespaces share. They are never made smaller."""
    if not (_NET / "ipv4/neigh/default").exists():
        return  # Only the machine's first namespace has this, so here is a container, and the tables aren't its own.
    floors = {
        f"ipv{v}/neigh/default/gc_thresh{n}": jobs * _NEIGHBOURS_PER_JOB * (n - 1) for v in (4, 6) for n in (2, 3)
    }
    if tracked:
        floors["netfilter/nf_conntrack_max"] = 65536 + jobs * _CONNECTIONS_PER_JOB
        floors["netfilter/nf_conntrack_buckets"] = floors["netfilter/nf_conntrack_max"] // 4
    for name, floor in floors.items():
        if 0 < int(read(name) or 0) < floor:
            set_sysctls({name: str(floor)})


def reserve_ports(first: int, last: int, *, wanted: bool) -> None:
    """Keep the host's own connections off these ports, where its range for them has been widened that far."""
    name, before = "ipv4/ip_local_reserved_ports", Record("/run/larkpool-ports.json")
    if wanted and int((read("ipv4/ip_local_port_range") or "65535").split()[0]) <= last:
        before.note(name, reserved := read(name) or "")
        set_sysctls({name: ",".join(filter(None, [reserved, f"{first}-{last}"]))})
    elif name in before:
        set_sysctls({name: before[name] + "\n"})
        before.forget(name)


class Forwarding:
    """Turns forwarding on for the jobs' sake, and off again."""

    def __init__(self) -> None:
        self._before = Record("/run/larkpool-forwarding.json")

    def is_router(self, version: int) -> bool:
        """Whether someone else wants this host to forward."""
        if version == 4:
            return read("ipv4/ip_forward") == "1"
        return _ALL_IPV6 not in self._before and read(_ALL_IPV6) == "1"

    def routing_interfaces(self) -> tuple[str, ...]:
        """The interfaces for which someone else has turned IPv4 forwarding on."""
        names = {interface: f"ipv4/conf/{interface}/forwarding" for interface in sorted(_routed_interfaces())}
        return tuple(interface for interface, name in names.items() if name not in self._before and read(name) == "1")

    def turn_on(self, version: int, gateway: str) -> None:
        if version == 4:
            # Interface by interface: ip_forward stays as the sign that Docker, or the admin, wants a router.
            for interface in {gateway, *_routed_interfaces()}:
                self._change(f"ipv4/conf/{interface}/forwarding", "0", "1")
        elif read(_ALL_IPV6) == "0":
            # IPv6 has one switch. It makes every interface a router's, which drops what advertisements taught it.
            interfaces = [path.name for path in (_NET / "ipv6/conf").iterdir() if path.name not in ("all", gateway)]
            hosts = [name for name in interfaces if read(f"ipv6/conf/{name}/forwarding") == "0"]
            for interface in hosts:
                self._change(f"ipv6/conf/{interface}/accept_ra", "1", "2")
            self._change(_ALL_IPV6, "0", "1")
            for interface in hosts:
                set_sysctls({f"ipv6/conf/{interface}/forwarding": "0"})

    def turn_off(self, version: int, *, unless_on: Collection[str]) -> None:
        """Undo `turn_on`, unless forwarding has since come to serve others, such as the interfaces `unless_on`."""
        names = [name for name in reversed(self._before) if name.startswith(f"ipv{version}/")]
        if not names:
            return
        if version == 4:
            needed = self.is_router(4)
        else:
            addresses = map(str.split, Path("/proc/net/if_inet6").read_text().splitlines())
            needed = any(scope == "00" and interface in unless_on for *_, scope, _, interface in addresses)
        for name in names:
            if not needed:
                set_sysctls({name: self._before[name]})
            self._before.forget(name)

    def _change(self, name: str, old: str, new: str) -> None:
        if read(name) == old:
            self._before.note(name, old)
            set_sysctls({name: new})
