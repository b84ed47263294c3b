"""The demo's lab, through the commands that a person types."""

import os
import re
from pathlib import Path

import pytest

from larkpool.lab.system import run

CHECKOUT = Path(__file__).parents[3]


def typed(*argv, lab, **options):
    env = {key: value for key, value in os.environ.items() if not key.startswith("ANSIBLE_")}
    return run(argv, cwd=CHECKOUT, env=env | {"LARKPOOL_LAB": lab}, check=False, **options)


def test_exec_passes_input_output_and_status(lab):
    command = ["sh", "-c", 'cat; id -un; hostname; echo "$2" >&2; exit 7', "sh", "--", "--user $x 'y'"]
    done = typed("larkpool", "lab", "exec", "--user", "user2", "ep1", "--", *command, lab=lab.name, input="in\n")
    assert (done.returncode, done.stdout, done.stderr) == (7, "in\nuser2\nep1\n", "--user $x 'y'\n")


def test_exec_names_the_hosts_that_exist(lab):
    done = typed("larkpool", "lab", "exec", "ep9", "--", "true", lab=lab.name)
    assert done.returncode == 1
    assert "no host ep9; it has ap1, cm1, core, ep1, ep2, wan, xfer1" in done.stderr


def test_plain_ansible_reaches_the_lab_without_a_warning(lab):
    done = typed("ansible", "-i", "inventories/demo", "all", "-m", "ping", lab=lab.name)
    assert (done.returncode, done.stdout.count('"pong"'), done.stderr) == (0, 7, "")


def test_with_no_lab_ssh_stops_before_it_connects(lab):
    done = typed("ansible", "-i", "inventories/demo", "cm1", "-m", "ping", lab=f"{lab.name}-none")
    assert done.returncode == 4
    assert "Can't open user config file" in done.stdout


@pytest.mark.parametrize("family", ["-4", "-6"])
def test_hosts_reach_each_other_and_the_wire_has_no_way_out(lab, family):
    assert lab["ep1"].ok(["ping", family, "-c1", "wan"], user="user1")
    assert lab.wire.run(["ip", family, "route", "show", "default"]).stdout == ""


def test_containers_cannot_tune_this_machines_kernel(lab):
    assert lab["ep1"].ok("test -w /proc/sys/net/ipv4/ip_forward && ! test -w /proc/sys/kernel/pid_max")


def test_up_with_other_hosts_spares_the_running_lab(lab, tmp_path):
    (tmp_path / "hosts").write_text("other\n")
    before = lab["ep1"].pid
    done = typed("larkpool", "lab", "up", str(tmp_path / "hosts"), lab=lab.name)
    assert done.returncode == 1
    assert "is up with other hosts" in done.stderr
    assert lab["ep1"].pid == before


def test_the_demo_shows_shaped_jobs_and_draws_them(lab, tmp_path):
    done = typed("bin/demo", "--plot", str(tmp_path / "demo.png"), lab=lab.name, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = re.findall(r"ep\d +(upload|download) +(\d+) +([\d.]+)", done.stdout)
    assert len(set(rows)) == 8
    assert all(0 < float(measured) < int(requested) * 1.05 for _, requested, measured in rows), rows
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
    assert lab["ep1"].pid, "the demo took down a lab that it had not made"


def test_the_wan_demo_shows_each_share_and_draws_them(lab, tmp_path):
    try:
        done = typed("bin/demo", "wan", "--plot", str(tmp_path / "wan.png"), lab=lab.name, timeout=900)
    finally:
        lab.up("demo")
    assert done.returncode == 0, done.stdout + done.stderr
    rows = re.findall(r"^  (\w+) .* (\d) +[\d.]+ +([\d.]+) +\S+%", done.stdout, re.M)
    projects = [("cms", "8"), ("other", "4")]
    assert [row[:2] for row in rows] == [*projects, ("test1", "4"), ("test2", "2"), ("test3", "1"), *projects]
    assert all(0.6 < float(measured) / int(share) < 1.15 for _, share, measured in rows), rows
    assert (tmp_path / "wan.png").read_bytes().startswith(b"\x89PNG")
