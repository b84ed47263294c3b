"""A lab's life: up, converge, down."""

import contextlib
import dataclasses
import fcntl
import json
import os
import re
import shutil
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from larkpool.lab import cache, container, guest, playbooks, rootfs, ssh
from larkpool.lab.host import Host
from larkpool.lab.playbooks import Run
from larkpool.lab.spec import HostSpec, host_specs
from larkpool.lab.system import LabError, Progress, on_stop_signals, run, silent, write
from larkpool.lab.wire import NAMESPACES, Wire

LABS = Path("/var/lib/larkpool-lab")
SITE_PLAYBOOK = "larkpool.htcondor.site"
# Program and the Debian package that has it.
PROGRAMS = {"podman": "podman", "runc": "runc", "mmdebstrap": "mmdebstrap", "ip": "iproute2", "ethtool": "ethtool"}
PROGRAMS |= {"socat": "socat", "ssh": "openssh-client", "dpkg-scanpackages": "dpkg-dev", "nft": "nftables"}
GUEST_PROGRAMS = {"qemu-system-x86_64": "qemu-system-x86", "mke2fs": "e2fsprogs"}


def find_inventory(site: str | Path) -> Path:
    """A site is a name under inventories/, or a path."""
    folders = [Path("inventories"), playbooks.COLLECTION / "inventories"]
    named = [] if os.sep in str(site) else [folder / site for folder in folders]
    for candidate in (*named, Path(site)):
        if candidate.exists():
            return candidate.resolve()
    known = sorted({path.name for folder in folders for path in folder.glob("*")})
    raise LabError(f"no inventory {site}; give a path, or one of: {', '.join(known)}")


class Lab:
    """The lab with this name, or with the one in ``LARKPOOL_LAB``. Labs of different names share only the cache."""

    def __init__(self, name: str | None = None, progress: Progress = silent) -> None:
        self.name = name or os.environ.get("LARKPOOL_LAB") or "default"
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}", self.name):
            raise LabError(f"lab name {self.name!r}: use at most 32 letters, digits, - and _")
        if os.geteuid():
            raise LabError("the lab makes namespaces and mounts, so it needs root")
        self.progress = progress
        self.state = LABS / self.name
        self.ssh_config = self.state / "ssh_config"
        self.wire = Wire(self.name)
        self._record = self.state / "lab.json"

    def _read(self) -> dict[str, Any]:
        if not self._record.exists():
            raise LabError(f"lab {self.name} is not up: run `larkpool lab up`")
        return json.loads(self._record.read_text())

    @property
    def inventory(self) -> Path:
        return Path(self._read()["inventory"])

    @property
    def hosts(self) -> dict[str, Host]:
        return {spec["name"]: Host(HostSpec(**spec), self.state) for spec in self._read()["hosts"]}

    def __getitem__(self, name: str) -> Host:
        hosts = self.hosts
        if name not in hosts:
            raise LabError(f"lab {self.name} has no host {name}; it has {', '.join(hosts)}")
        return hosts[name]

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        path = Path(f"/run/lock/larkpool-lab.{self.name}")
        while True:
            with path.open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                # The last holder removed its file, and a lock on that one excludes nobody.
                if os.fstat(lock.fileno()).st_nlink:
                    try:
                        yield
                    finally:
                        path.unlink()
                    return

    def up(self, site: str | Path) -> None:
        """Make the inventory's hosts, unless they run already. A failure or an interrupt leaves nothing."""
        from larkpool.lab.zones import Routers  # Slow to import, and `lab exec` doesn't need it.

        inventory = find_inventory(site)
        hostvars = playbooks.read_hostvars(inventory)
        specs, routers = host_specs(hostvars), Routers(hostvars)
        specs = [routers.settle(spec) for spec in specs]
        programs = PROGRAMS | (GUEST_PROGRAMS if any(spec.guest for spec in specs) else {})
        if missing := [package for program, package in programs.items() if not shutil.which(program)]:
            raise LabError(f"the lab needs more programs: apt-get install {' '.join(missing)}")
        with self._locked():
            if self._record.exists() and any(host.pid for host in self.hosts.values()):
                if [host.spec for host in self.hosts.values() if host.pid] != specs:
                    raise LabError(
                        f"lab {self.name} is up with other hosts (from {self.inventory}), or one has stopped: "
                        "run `larkpool lab down`, or name another lab in LARKPOOL_LAB"
                    )
            else:
                self._remove()
                try:
                    self._create(specs, routers.create)
                except BaseException:
                    self._remove()
                    raise
            record = {"inventory": str(inventory), "hosts": [dataclasses.asdict(spec) for spec in specs]}
            write(self._record, json.dumps(record))

    def _create(self, specs: Sequence[HostSpec], add_routers: Callable[[Wire], None]) -> None:
        from larkpool.lab import grid  # Slow to import, and `lab exec` doesn't need it.

        self.state.mkdir(parents=True, mode=0o700)
        keys = ssh.set_up(self.state, self.wire, specs)
        self.wire.create(specs)
        add_routers(self.wire)
        credentials = grid.Grid()
        for spec in specs:
            self._start(spec, specs, keys, credentials.prepare)
        for spec in specs:
            Host(spec, self.state).wait_booted()
            if spec.guest:
                Host(spec, self.state).wait_reachable()
            if spec.grid == "client":
                grid.install_clients(Host(spec, self.state))
            self.progress(f"  {spec.name:<10} up       {', '.join(spec.own_addresses)} ({spec.image})")

    def _start(
        self, spec: HostSpec, specs: Sequence[HostSpec], keys: Path, equip: Callable[[Path, HostSpec], None]
    ) -> None:
        directory = Host(spec, self.state).directory
        root = rootfs.mount(cache.root(spec.image, self.progress), directory)
        rootfs.prepare(root, spec, specs, keys)
        if spec.grid != "none":
            equip(root, spec)
        volumes = {"/srv/wheelhouse": cache.wheelhouse(self.progress)}
        if spec.packages:
            volumes["/srv/packages"] = cache.repository(cache.IMAGES[spec.image].suite, spec.packages, self.progress)
        if spec.shared_home:
            volumes["/home"] = self.state / "home"
            if not volumes["/home"].exists():
                run(["cp", "--archive", root / "home", volumes["/home"]])
        self.wire.plug(spec)
        if spec.guest:
            namespace = NAMESPACES / self.wire.namespace
            guest.start(spec, root, self.wire, volumes)
        else:
            namespace = self.wire.host_namespace(spec)
            container.start(self.name, spec, root, namespace, volumes)
        write(directory / "namespace", str(namespace.stat().st_ino))

    def down(self) -> None:
        """Remove all that the lab made, however far it got."""
        with self._locked():
            self._remove()

    @contextlib.contextmanager
    def borrowed(self, keep: bool = False) -> Iterator[None]:
        """Afterwards take down a lab that was not up before; with ``keep``, only after an interrupt."""
        was_up = self.state.exists()
        try:
            yield
        except KeyboardInterrupt:
            keep = False
            raise
        finally:
            if not (was_up or keep):
                self.down()

    def _remove(self) -> None:
        if not self.state.exists():
            return
        with on_stop_signals(signal.SIG_IGN):
            self._record.unlink(missing_ok=True)
            ssh.close_masters(self.state)
            container.remove_all(self.name)
            self.wire.remove()
            for root in self.state.glob("hosts/*/root"):
                if root.is_mount():
                    run(["umount", "--lazy", root])
            shutil.rmtree(self.state)

    def converge(self, **options: Any) -> Run:
        """Run the site's playbook. The options are those of ``playbook``."""
        return self.playbook(SITE_PLAYBOOK, **options)

    def playbook(self, playbook: str | Path, **options: Any) -> Run:
        """Options: ``variables`` (extra variables), ``args`` (such as ``["--check", "--diff"]``), ``inventory``
        (in place of the lab's) and ``check`` (a failure raises LabError with the output)."""
        return self._ansible({"playbook": str(playbook)}, **options)

    def module(self, hosts: str, module: str, arguments: Mapping[str, Any] | None = None, **options: Any) -> Run:
        """Call one module ad hoc. The options are those of ``playbook``."""
        target = {"host_pattern": hosts, "module": module, "module_args": json.dumps(arguments) if arguments else None}
        return self._ansible(target, **options)

    def _ansible(
        self,
        target: Mapping[str, Any],
        *,
        variables: Mapping[str, Any] | None = None,
        args: Sequence[str] = (),
        inventory: str | Path | None = None,
        check: bool = True,
    ) -> Run:
        arguments = [f"--inventory={inventory or self.inventory}", *args]
        outcome = playbooks.execute(self.state, target, arguments, variables or {}, self.progress)
        if check and outcome.rc:
            raise LabError(f"Ansible failed with exit status {outcome.rc}:\n{outcome.output[-8000:]}")
        return outcome
