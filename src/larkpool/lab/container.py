"""A host as a Podman container that boots systemd."""

from collections.abc import Mapping
from pathlib import Path

from larkpool.lab.spec import HostSpec
from larkpool.lab.system import run

# crun refuses machines with hybrid cgroups.
PODMAN = ["podman", "--runtime=runc"]
CAPABILITIES = "SYS_CHROOT,SYS_ADMIN,NET_ADMIN,NET_RAW,SYS_PTRACE,SYS_NICE,AUDIT_WRITE,MKNOD,DAC_READ_SEARCH,IPC_LOCK"
# Only the sysctls under net/ belong to the container: the rest are this machine's, and stay read-only.
BOOT = """
set -e
umount --recursive /sys/fs/cgroup
mount -t cgroup2 none /sys/fs/cgroup
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
mount --make-rshared /
exec /sbin/init
"""


def start(lab: str, host: HostSpec, root: Path, namespace: Path, volumes: Mapping[str, Path]) -> None:
    options = [
        *(f"--name=larkpool.{lab}.{host.name}", f"--label=larkpool.lab={lab}", f"--hostname={host.name}"),
        *(f"--network=ns:{namespace}", "--dns=none", "--no-hosts", "--http-proxy=false"),
        *("--cgroupns=private", "--systemd=false", "--env=container=podman", "--pids-limit=-1"),
        *("--ulimit=nofile=20000:20000", "--ulimit=nproc=16384:16384"),
        *(f"--cap-add={CAPABILITIES}", "--device=/dev/net/tun"),
        *(f"--security-opt={option}" for option in ("unmask=ALL", "seccomp=unconfined", "apparmor=unconfined")),
        *("--tmpfs=/run", "--tmpfs=/run/lock", f"--pidfile={root.parent / 'pid'}"),
        *(f"--volume={source}:{target}:{'rw' if target == '/home' else 'ro'}" for target, source in volumes.items()),
    ]
    run([*PODMAN, "run", "--detach", "--tty", *options, "--rootfs", root, "sh", "-c", BOOT])


def remove_all(lab: str) -> None:
    names = run([*PODMAN, "ps", "--all", "--quiet", f"--filter=label=larkpool.lab={lab}"]).stdout.split()
    if names:
        run([*PODMAN, "rm", "--force", "--time=0", *names])
