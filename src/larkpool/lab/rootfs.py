"""A host's root file system: an overlay on its image, with the lab's names, keys and accounts."""

from collections.abc import Sequence
from pathlib import Path

from larkpool.lab.spec import GATEWAY, HostSpec
from larkpool.lab.system import run, write

ACCOUNTS = {"user1": 2001, "user2": 2002}
IPERF_PORTS = range(5201, 5209)
UNITS = "etc/systemd/system"
IPERF_UNIT = """\
[Unit]
Description=iperf3 server on port %i

[Service]
ExecStart=/usr/bin/iperf3 --server --json --port %i --rcv-timeout 20000
User=nobody
Restart=always

[Install]
WantedBy=multi-user.target
"""
# HTCondor would otherwise tune the kernel that hosts share with this machine, and each startd benchmark its CPU.
CONDOR_DROP_IN = """\
[Service]
Environment=_CONDOR_ENABLE_KERNEL_TUNING=false _CONDOR_RunBenchmarks=false _CONDOR_BENCHMARKS_JOBLIST=
"""
# A role must find these as on a host where they never ran.
DISABLED = {"condor.service", "openvswitch-switch.service", "iperf3.service", "nftables.service"}
MASKED = ("timers.target", "getty.target", "systemd-binfmt.service", "systemd-pstore.service", "e2scrub_reap.service")


def mount(image: Path, directory: Path) -> Path:
    for part in ("root", "upper", "work"):
        (directory / part).mkdir(parents=True)
    options = f"lowerdir={image},upperdir={directory}/upper,workdir={directory}/work,volatile"
    run(["mount", "--types", "overlay", "--options", options, "overlay", directory / "root"])
    return directory / "root"


def _hosts_file(hosts: Sequence[HostSpec]) -> str:
    lines = ["127.0.0.1 localhost", "::1 localhost ip6-localhost ip6-loopback"]
    for host in hosts:
        lines += [" ".join((address, host.name, *host.aliases)) for address in host.own_addresses]
    return "\n".join(lines) + "\n"


def enable(root: Path, *units: str) -> None:
    run(["chroot", root, "systemctl", "--root=/", "enable", *units])


def prepare(root: Path, host: HostSpec, hosts: Sequence[HostSpec], keys: Path) -> None:
    files = {
        "etc/hostname": f"{host.name}\n",
        "etc/hosts": _hosts_file(hosts if host.dns else ()),
        "etc/machine-id": f"{0x77:02x}{host.number:030x}\n",
        "etc/resolv.conf": f"nameserver {GATEWAY}\noptions timeout:1 attempts:1\n",
        "etc/apt/sources.list": "deb [trusted=yes] file:/srv/packages ./\n" if host.packages else "",
        "etc/apt/apt.conf.d/50lab": 'Acquire::Languages "none";\n',
        "etc/ssh/sshd_config.d/lab.conf": "HostKey /etc/ssh/lab_key\nMaxSessions 100\nUsePAM no\n",
        "etc/sysctl.d/50-lab.conf": "net.ipv4.ping_group_range = 0 2147483647\n",
        "root/.ssh/authorized_keys": (keys / "client.pub").read_text(),
        f"{UNITS}/condor.service.d/lab.conf": CONDOR_DROP_IN,
        f"{UNITS}/iperf3@.service": IPERF_UNIT,
    }
    for path, text in files.items():
        write(root / path, text)
    write(root / "etc/ssh/lab_key", (keys / "host").read_text(), 0o600)
    for link in (root / UNITS).glob("*.wants/*"):
        if link.name in DISABLED:
            link.unlink()
    for unit in MASKED:
        (root / UNITS / unit).symlink_to("/dev/null")
    for account, number in ACCOUNTS.items():
        options = [f"--uid={number}", "--user-group", "--create-home", "--shell=/bin/bash", "--password=*"]
        run(["chroot", root, "useradd", *options, account])
    if host.iperf:
        enable(root, *(f"iperf3@{port}.service" for port in IPERF_PORTS))
