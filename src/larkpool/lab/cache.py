"""Images, apt repositories and the wheelhouse: fetched by this machine, since the lab's hosts reach nothing."""

import fcntl
import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from larkpool.lab.system import LabError, Progress, run, write

CACHE = Path(os.environ.get("LARKPOOL_CACHE", "/var/cache/larkpool"))
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
LOCK_FILES = sorted(Path(__file__).parents[1].glob("*/requirements.lock"))

BARE = ("systemd", "systemd-sysv", "dbus", "openssh-server", "python3", "sudo", "iproute2", "procps", "mount")
SITE = (
    *("condor", "openvswitch-switch", "nftables", "ethtool", "conntrack", "kmod", "python3-venv", "python3-apt"),
    *("iperf3", "curl", "dnsmasq-base", "iputils-ping", "tcpdump", "containernetworking-plugins"),
)
KERNEL = ("linux-image-cloud-amd64", "udev", "e2fsprogs")


@dataclass(frozen=True)
class Image:
    suite: str
    packages: tuple[str, ...]
    guest: bool = False
    offers: tuple[str, ...] = ()


IMAGES = {
    "trixie": Image("trixie", BARE + SITE),
    "forky": Image("forky", BARE + SITE),
    "bare": Image("trixie", BARE, offers=SITE),
    "guest": Image("trixie", BARE + SITE + KERNEL, guest=True),
    "guest-forky": Image("forky", BARE + SITE + KERNEL, guest=True),
}


def location(name: str, recipe: object) -> Path:
    return CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"


def _cached(name: str, recipe: object, build: Callable[[Path], None], progress: Progress) -> Path:
    """The directory that ``build`` fills for this recipe. It appears whole or not at all."""
    done = location(name, recipe)
    if done.exists():
        return done
    CACHE.mkdir(parents=True, exist_ok=True)
    partial = done.with_suffix(".partial")
    with done.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            progress(f"Building {name} (kept in {CACHE} for next time)")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            build(partial)
            partial.rename(done)
    return done


def root(name: str, progress: Progress) -> Path:
    """The root file system of an image."""
    image = IMAGES[name]

    def build(directory: Path) -> None:
        # In a mount namespace of its own, a killed build leaves no /dev or /proc mounted under the cache.
        command = ["unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=apt", f"--keyring={KEYRING}"]
        command += ['--aptopt=Acquire::Check-Valid-Until "false"', "--dpkgopt=force-unsafe-io"]
        command += [f"--include={','.join(image.packages)}", image.suite, str(directory)]
        run([*command, f"deb {_mirror()} {image.suite} main"], timeout=None)

    return _cached(f"image-{name}", (image.suite, image.packages), build, progress)


def repository(suite: str, packages: Iterable[str], progress: Progress) -> Path:
    """A flat apt repository of these packages and all that they depend on."""
    wanted = sorted(set(packages))

    def build(directory: Path) -> None:
        apt = directory / "apt"
        for part in ("etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists", "var/cache/apt"):
            (apt / part).mkdir(parents=True)
        write(
            apt / "etc/apt/sources.list", f"deb [signed-by={KEYRING} check-valid-until=no] {_mirror()} {suite} main\n"
        )
        write(apt / "status", "")
        settings = {
            "Dir": apt,
            "Dir::State::status": apt / "status",
            "Dir::Cache::archives": directory,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root",
        }
        write(apt / "apt.conf", "".join(f'{key} "{value}";\n' for key, value in settings.items()))
        env = os.environ | {"APT_CONFIG": str(apt / "apt.conf")}
        run(["apt-get", "update", "--error-on=any"], env=env, timeout=None)
        run(["apt-get", "install", "--download-only", "--yes", "--", "systemd-sysv", *wanted], env=env, timeout=None)
        shutil.rmtree(apt)
        write(directory / "Packages", run(["dpkg-scanpackages", "."], cwd=directory).stdout)

    return _cached(f"packages-{suite}", wanted, build, progress)


def wheelhouse(progress: Progress) -> Path:
    """The wheels that the daemons' lock files pin."""
    if not LOCK_FILES:
        raise LabError("the daemons' lock files are missing: reinstall Larkpool")

    def build(directory: Path) -> None:
        command = [sys.executable, "-m", "pip", "download", "--require-hashes", "--no-deps", "--only-binary=:all:"]
        run([*command, *(f"--requirement={lock}" for lock in LOCK_FILES), "--dest", directory], timeout=None)

    return _cached("wheelhouse", [lock.read_text() for lock in LOCK_FILES], build, progress)


def _mirror() -> str:
    if chosen := os.environ.get("LARKPOOL_MIRROR"):
        return chosen
    known = run(
        ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
    ).stdout.split()
    return next((uri for uri in known if uri.startswith("http")), "http://ftp.debian.org/debian")
