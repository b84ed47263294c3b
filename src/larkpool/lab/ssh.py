"""SSH from this machine into the lab. Every connection starts inside the wire's namespace."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from larkpool.lab.spec import HostSpec
from larkpool.lab.system import run, write
from larkpool.lab.wire import Wire

CONFIG = """\
Host *
    User root
    ProxyCommand {enter} socat -b 65536 - TCP4:%h:%p,nodelay,connect-timeout=10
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
    write(state / "ssh_config", names + CONFIG.format(enter=shlex.join(wire.enter), keys=keys))
    return keys


def close_masters(state: Path, address: str = "*") -> None:
    for socket in state.glob(f"ssh/master-{address}"):
        run(["ssh", "-F", "none", "-S", socket, "-O", "exit", "lab"], check=False)
