"""Larkpool as an admin gets it: installed, in a directory that knows nothing of the checkout."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from larkpool.lab import Lab
from larkpool.lab.system import run

CHECKOUT = Path(__file__).parents[3]
INVENTORY = """\
[central_managers]
{host}
[access_points]
{host}
[execute_points]
{host}
[all:vars]
pool_name={host}.example.org
job_network_enabled=true
job_network_bandwidth=100
job_network_datapath=userspace
job_network_wheelhouse=/srv/wheelhouse
"""


@dataclass
class Install:
    form: str
    home: Path
    env: dict

    def run(self, *argv, **options):
        return run(argv, **{"cwd": self.home, "env": self.env, "timeout": 900} | options)


@pytest.fixture(scope="session")
def lab(inventory):
    """The bare hosts, not converged."""
    lab = Lab()
    with lab.borrowed():
        lab.up(inventory)
        yield lab


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A git repository of the checkout as it stands, uncommitted work included."""
    copy = tmp_path_factory.mktemp("source")
    git = ["git", "-c", f"safe.directory={CHECKOUT}", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    listing = run([*git, "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=CHECKOUT).stdout
    for name in listing.split("\0")[:-1]:
        if os.path.lexists(CHECKOUT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name, follow_symlinks=False)
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Snapshot"]):
        run([*git, *command], cwd=copy)
    return copy


def environment_with(directory, requirement):
    """A virtual environment at the locked versions, but with the newest cryptography, as users get it."""
    pins = (CHECKOUT / "requirements-dev.lock").read_text().splitlines(keepends=True)
    (directory / "pins").write_text("".join(pin for pin in pins if not pin.startswith("cryptography")))
    run([sys.executable, "-m", "venv", "--without-pip", directory / "venv"])
    pip = [sys.executable, "-m", "pip", f"--python={directory}/venv", "install", "--no-compile"]
    run([*pip, f"--constraint={directory}/pins", requirement], timeout=900)
    return directory / "venv"


@pytest.fixture(scope="session")
def only_ansible(tmp_path_factory):
    return environment_with(tmp_path_factory.mktemp("ansible"), "ansible-core")


@pytest.fixture(scope="session", params=["wheel", "tarball", "git"])
def install(request, lab, source, only_ansible, tmp_path_factory):
    form = request.param
    home = tmp_path_factory.mktemp(form)
    venv = only_ansible
    if form == "wheel":
        run([sys.executable, "-m", "pip", "wheel", "--no-deps", f"--wheel-dir={home}", source])
        venv = environment_with(home, *home.glob("*.whl"))
    env = {
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "PATH": f"{venv}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "ANSIBLE_INVENTORY": str(home / "hosts.ini"),
        "ANSIBLE_SSH_ARGS": f"-F {lab.ssh_config}",
        "ANSIBLE_PIPELINING": "true",
    }
    (home / "hosts.ini").write_text(INVENTORY.format(host=form))
    install = Install(form, home, env)
    if form == "tarball":
        install.run("ansible-galaxy", "collection", "build", source)
        install.run("ansible-galaxy", "collection", "install", "--offline", *home.glob("*.tar.gz"))
    if form == "git":
        install.run("ansible-galaxy", "collection", "install", f"git+file://{source}")
    return install
