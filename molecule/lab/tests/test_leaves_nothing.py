"""However a lab ends, nothing of it stays."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from larkpool.lab import Lab, wait_until
from larkpool.lab.system import run

CHECKOUT = Path(__file__).parents[3]


@pytest.fixture
def spare():
    lab = Lab(f"spare{os.getpid()}")
    with lab.borrowed():
        yield lab


def remains(lab):
    found = run(["podman", "ps", "--all", "--format={{.Names}}"]).stdout.splitlines()
    found += Path("/proc/mounts").read_text().splitlines()
    found += [str(path) for folder in ("/run/netns", "/run/lock", lab.state.parent) for path in Path(folder).iterdir()]
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            found.append(repr((process / "cmdline").read_bytes() + (process / "environ").read_bytes()))
    return [line[:200] for line in found if lab.name in line]


def assert_nothing_remains(lab):
    # Podman's monitors and SSH's masters end a moment after what they watch.
    with contextlib.suppress(Exception):
        wait_until(lambda: not remains(lab), "the last processes to end", timeout=30)
    assert remains(lab) == []


def start(lab, *argv):
    env = os.environ | {"LARKPOOL_LAB": lab.name}
    # A shell can't catch a signal that it was started with ignored, as a background job is with SIGINT.
    argv = ("env", "--default-signal", *argv)
    return subprocess.Popen(argv, cwd=CHECKOUT, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True)


@pytest.mark.parametrize(
    ("command", "moment", "number"),
    [
        (["larkpool", "lab", "up"], " up ", signal.SIGINT),
        (["larkpool", "lab", "up"], " changed ", signal.SIGINT),
        (["bin/demo", "--keep"], " changed ", signal.SIGTERM),
        (["bin/test", "default"], "PLAY RECAP", signal.SIGINT),
    ],
    ids=["creating", "converging", "demo", "test"],
)
def test_an_interrupt_leaves_nothing(spare, command, moment, number):
    with start(spare, *command) as process:
        assert any(moment in line for line in process.stdout)
        wait_until(lambda: list(spare.state.parent.glob(f"{spare.name}*/hosts/*/pid")), "a host to start")
        os.killpg(process.pid, number)
        process.communicate(timeout=120)
    assert process.returncode == 130
    assert_nothing_remains(spare)


def test_down_cleans_up_after_a_kill(spare):
    with start(spare, "larkpool", "lab", "up", "--no-converge") as process:
        assert any(" up " in line for line in process.stdout)
        process.kill()
    assert remains(spare)
    spare.down()
    assert_nothing_remains(spare)


def test_a_real_sites_inventory_stays_inside_a_lab_with_a_guest(spare, tmp_path):
    (tmp_path / "hosts").write_text(
        "cm.example.org ansible_host=198.51.100.7 ansible_user=admin ansible_port=2222 lab_mtu=9000\n"
        "vm.example.org lab_image=guest lab_mtu=9000\n"
    )
    spare.up(tmp_path / "hosts")
    assert spare.module("all", "command", {"cmd": "hostname"}).result("cm.example.org")["stdout"] == "cm.example.org"
    guest = spare["vm.example.org"]
    assert guest.ok("ping -4 -c1 -M do -s 8972 cm")
    guest.run("ip link set eth0 down")
    assert guest.out("cat", input="cut off, and still here", user="user1") == "cut off, and still here"
    assert any("qemu" in line for line in remains(spare))
    spare.down()
    assert_nothing_remains(spare)
