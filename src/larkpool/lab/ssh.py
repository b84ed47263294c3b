"""SSH from this machine into the lab. Every connection starts inside a router's namespace."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from larkpool.lab.spec import HostSpec
from larkpool.lab.system import run, write
from larkpool.lab.wire import Wire

PROXY = "    ProxyCommand {enter} socat -b 65536 - {target}:%p,nodelay,connect-timeout=10\n"
CONFIG = """\
    User root
    IdentityFile {keys}/client
    IdentitiesOnly yes
    IdentityAgent none
    HostKeyAlias lab
    UserKnownHostsFile {keys}/known_hosts
    KexAlgorithms curve25519-sha256
    BatchMode yes
    ControlMaster auto
    ControlPath {keys}/master-%h
    ControlPersist 10m
    ServerAliveInterval 5
    ServerAliveCountMax 12
    LogLevel error
"""


def set_up(state: Path, wire: Wire, hosts: Sequence[HostSpec]) -> Path:
    """Write the lab's ssh_config, and return the directory of its keys."""
    keys = state / "ssh"
    keys.mkdir(mode=0o700)
    for name in ("client", "host"):
        run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", keys / name])
    write(keys / "known_hosts", "lab " + (keys / "host.pub").read_text())
    names = ""
    for host in hosts:
        patterns = filter(None, (host.name, *host.aliases, host.address6, host.foreign_address))
        names += f"Host {' '.join(patterns)}\n    HostName {host.address}\n"
        if host.zone:  # reached from its router, as through a jump host
            address = host.own_addresses[0]
            target = f"TCP6:[{address}]" if ":" in address else f"TCP4:{address}"
            names += PROXY.format(enter=shlex.join(wire.enter(host.zone)), target=shlex.quote(target))
    proxy = PROXY.format(enter=shlex.join(wire.enter()), target="TCP4:%h")
    write(state / "ssh_config", f"{names}Host *\n{proxy}{CONFIG.format(keys=keys)}")
    return keys


def close_masters(state: Path, address: str = "*") -> None:
    for socket in state.glob(f"ssh/master-{address}"):
        run(["ssh", "-F", "none", "-S", socket, "-O", "exit", "lab"], check=False)
