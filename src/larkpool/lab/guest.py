"""A host as a QEMU guest with Debian's own kernel, for what a container can't do."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from larkpool.lab import rootfs
from larkpool.lab.spec import GATEWAY, GATEWAY6, HostSpec
from larkpool.lab.system import run, write
from larkpool.lab.wire import Wire, management_addresses

NETWORK = """\
[Match]
Name=eth0

[Link]
MTUBytes={host.mtu}

[Network]
Address={host.address}/24
Address={host.address6}/64
Gateway={gateway}
Gateway={gateway6}
"""
# The last NIC moves into a namespace that holds only a listening socket. So `lab exec` works whatever happens
# to the guest's own network, and no role sees an extra interface.
MANAGEMENT_LINK = """\
[Unit]
DefaultDependencies=no
Requires=sys-subsystem-net-devices-{nic}.device
After=sys-subsystem-net-devices-{nic}.device

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -ec 'touch /run/lab-net; unshare --net=/run/lab-net true; ip link set {nic} netns /run/lab-net'
ExecStart=nsenter --net=/run/lab-net sh -ec 'ip address add {address}/31 dev {nic}; ip link set {nic} up'
"""
MANAGEMENT_SOCKET = """\
[Unit]
Requires=lab-link.service
After=lab-link.service

[Socket]
NetworkNamespacePath=/run/lab-net
ListenStream=22
Accept=yes

[Install]
WantedBy=sockets.target
"""
MANAGEMENT_SSHD = """\
[Unit]
CollectMode=inactive-or-failed

[Service]
ExecStartPre=mkdir -p /run/sshd
ExecStart=-/usr/sbin/sshd -i
StandardInput=socket
StandardError=journal
"""


def _configure(host: HostSpec, root: Path) -> None:
    network = NETWORK.format(host=host, gateway=GATEWAY, gateway6=GATEWAY6)
    if host.foreign_address:
        network += f"Address={host.foreign_address}/{128 if ':' in host.foreign_address else 32}\n"
    write(root / "etc/systemd/network/50-lab.network", network)
    write(root / "etc/fstab", "/dev/vda / ext4 defaults 0 0\n")
    link = MANAGEMENT_LINK.format(nic=f"eth{host.nics}", address=management_addresses(host)[1])
    write(root / rootfs.UNITS / "lab-link.service", link)
    write(root / rootfs.UNITS / "lab-exec.socket", MANAGEMENT_SOCKET)
    write(root / rootfs.UNITS / "lab-exec@.service", MANAGEMENT_SSHD)
    rootfs.enable(root, "systemd-networkd.service", "lab-exec.socket")


def start(host: HostSpec, root: Path, wire: Wire, volumes: Mapping[str, Path]) -> None:
    _configure(host, root)
    for target, source in volumes.items():
        shutil.copytree(source, root / target.lstrip("/"))
    directory = root.parent
    run(["mke2fs", "-q", "-t", "ext4", "-d", root, directory / "disk", "8G"])
    # Always emulated: KVM is absent or broken on many CI machines, and the tests must behave alike everywhere.
    command = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-accel", "tcg,thread=multi", "-cpu", "max"]
    command += ["-smp", "2", "-m", str(host.memory), "-device", "virtio-rng-pci"]
    command += ["-kernel", f"{root}/vmlinuz", "-initrd", f"{root}/initrd.img"]
    # With random addresses (no norandmaps), QEMU translates a program anew each time that it starts.
    command += ["-append", "root=/dev/vda rw console=ttyS0 net.ifnames=0 mitigations=off norandmaps panic=1 quiet"]
    command += ["-drive", f"file={directory}/disk,format=raw,if=virtio,cache=unsafe"]
    command += ["-serial", f"file:{directory}/console.log", "-pidfile", f"{directory}/pid", "-daemonize"]
    for nic in range(host.nics + 1):
        command += ["-netdev", f"tap,id=net{nic},ifname={host.port(nic)},script=no,downscript=no"]
        command += ["-device", f"virtio-net-pci,netdev=net{nic},mac={host.mac(nic)},speed=1000,duplex=full,romfile="]
    wire.run(command)
