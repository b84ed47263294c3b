"""What the guards and the shared spool do about their peers, and about what the account condor puts in their way."""

import os
import signal
import stat
import sys
import time
from types import SimpleNamespace

import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils import (
    condor_collector,
    condor_guard,
    guard_programs,
    had_guard,
    schedd_guard,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import Knobs
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_queue_log import refuse_to_hide
from ansible_collections.larkpool.htcondor.plugins.modules import shared_spool

JOB = '101 1.0 Job Machine\n103 1.0 GlobalJobId "ap#1.0#1"\n'
WILLING = {"ap2": {"seen": True, "uid": None, "objection": ""}}


@pytest.fixture
def host(tmp_path, monkeypatch):
    """The knobs of cm1 or an access point, and what cm2 answers. Sleeping only moves the clock."""
    host = SimpleNamespace(now=0, peer="")
    host.knobs = {
        "LOG": str(tmp_path),
        "SPOOL": str(tmp_path / "spool"),
        "HA_SCHEDD_LOCK_HOLD_TIME": "10",
        "ACCOUNTANT_LOG": str(tmp_path / "accountant"),
        "LARKPOOL_HAD_SELF": "cm1:9618",
        "LARKPOOL_HAD_PEERS": "cm2:9618",
        "LARKPOOL_HAD_MEMBERS": "cm1:9618, cm2:9618",
    }

    def ask(tool, *args, **_):
        if tool != "condor_config_val":
            return None if tool == "condor_status" else b""
        return (host.peer if "-address" in args else host.knobs.get(args[0], "")).encode() or None

    def sleep(seconds):
        host.now += seconds

    for module in (condor_guard, had_guard):
        monkeypatch.setattr(module, "ask", ask)
    monkeypatch.setattr(had_guard, "time", SimpleNamespace(time=lambda: host.now, sleep=sleep))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return host


@pytest.mark.parametrize(
    ("peer", "steps_down"),
    [
        ("NEGOTIATOR\nNot defined", True),
        ("HAD NEGOTIATOR\ncm2:9618, cm3:9618", True),
        ("HAD NEGOTIATOR\ncm3:9618, cm1:9618, cm2:9618", False),
        ("HAD NEGOTIATOR\n10.0.0.1:9618, 10.0.0.2:9618", False),
        ("COLLECTOR\nNot defined", False),
        ("", False),
    ],
)
def test_a_manager_steps_down_when_a_peer_goes_on_without_it(host, peer, steps_down):
    guard, host.peer = had_guard.HadGuard(), peer
    dangers = [guard.danger() for _ in range(7)]
    assert not any(dangers[:4])
    assert dangers[-1] == "the manager at cm2:9618 negotiates and doesn't list this one" * steps_down


def test_a_manager_that_stepped_down_returns_once_it_is_listed(host, monkeypatch):
    monkeypatch.setattr(had_guard, "_begin_version", lambda: None)
    guard, host.peer = had_guard.HadGuard(), "NEGOTIATOR\nNot defined"
    assert "doesn't know this one" in guard.obstacle()
    host.peer = "NEGOTIATOR\ncm1:9618, cm2:9618"
    assert not guard.obstacle()


def test_a_waiting_guard_ends_when_its_manager_is_the_only_one(host, tmp_path, monkeypatch):
    def reconfigure(_):
        assert "has no accountant" in (tmp_path / "HADGuardStatus").read_text()
        del host.knobs["LARKPOOL_HAD_SELF"]

    monkeypatch.setattr(time, "sleep", reconfigure)
    with pytest.raises(SystemExit, match="0"):
        had_guard.main()
    assert not (tmp_path / "HADGuardStatus").exists()


def test_only_a_regular_status_file_is_shown_and_only_as_a_short_line(tmp_path, monkeypatch):
    monkeypatch.setattr(condor_collector, "_HELD_BACK_SECONDS", -1)
    status, knobs = tmp_path / "HADGuardStatus", Knobs(f"LOG = {tmp_path}\nFULL_HOSTNAME = cm1\n")
    (tmp_path / "private").write_text("private")
    for make in (lambda: status.symlink_to("private"), lambda: os.mkfifo(status)):
        make()
        assert not condor_collector._held_back(knobs, ["HAD"])
        status.unlink()
    status.write_bytes(b"a\xff\x1b\nb" + b"c" * 10**6)
    (warning,) = condor_collector._held_back(knobs, ["HAD"])
    assert warning.startswith("HAD on cm1 waits, as a\ufffd bc") and len(warning) < 1100


def test_the_guards_follow_no_link(host, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/name").write_text("submit")
    (tmp_path / "spool").mkdir()
    (tmp_path / "spool" / schedd_guard.STATE).symlink_to(tmp_path / "elsewhere")
    with pytest.raises(OSError, match="is a link"):
        schedd_guard.ScheddGuard().obstacle()
    assert os.listdir(tmp_path / "elsewhere") == ["name"]
    (tmp_path / "accountant").symlink_to("elsewhere/name")
    with pytest.raises(OSError, match="symbolic link"):
        had_guard.HadGuard().obstacle()


def test_a_guard_names_python_without_its_version_if_that_is_the_same(tmp_path, monkeypatch):
    python = tmp_path / "python3"
    monkeypatch.setattr(guard_programs, "_SYSTEM_PYTHON", python)
    python.touch()
    assert guard_programs.program(had_guard).startswith(f"#!{sys.executable} -I\n".encode())
    python.unlink()
    python.symlink_to(sys.executable)
    assert guard_programs.program(had_guard).startswith(f"#!{python} -I\n".encode())


def test_each_start_of_the_collector_is_told_once(tmp_path, monkeypatch):
    monkeypatch.setattr(condor_collector, "_LAST_COLLECTOR", tmp_path / "last")
    assert [*map(condor_collector.is_new_collector, ["7 1", "7 1", "7 2", "7 2"])] == [True, False, True, False]


def test_a_standby_may_leave_its_set_but_not_move_the_queue(tmp_path):
    before = Knobs(f"DAEMON_LIST = SCHEDD\nMASTER_HA_LIST = SCHEDD\nSPOOL = {tmp_path}\nJOB_QUEUE_LOG = {tmp_path}/q\n")
    for name in ("q", "copy", "SCHEDD.lock"):
        (tmp_path / name).write_text(JOB)
    os.utime(tmp_path / "SCHEDD.lock", (0, time.time() + 600))
    refuse_to_hide(before, f"{tmp_path}/local", False, leaves_set=True)
    for new in ("empty", "copy"):
        with pytest.raises(CondorError, match="hide 1 job"):
            refuse_to_hide(before, f"{tmp_path}/{new}", False)


@pytest.fixture
def spool(tmp_path, monkeypatch):
    """Of an access point whose own queue is the file ``local``."""
    knobs = f"DAEMON_LIST = SCHEDD\nFULL_HOSTNAME = ap1\nSPOOL = {tmp_path}\nJOB_QUEUE_LOG = {tmp_path}/local\n"
    monkeypatch.setattr(shared_spool, "is_installed", lambda: True)
    monkeypatch.setattr(shared_spool, "read_knobs", lambda: Knobs(knobs))
    monkeypatch.setattr(shared_spool, "Service", lambda: SimpleNamespace(daemons=lambda: ["schedd"]))
    monkeypatch.setattr(shared_spool, "give_to_condor", lambda _: None)
    monkeypatch.setattr(shared_spool, "_MACHINE_ID", tmp_path / "machine-id")
    (tmp_path / "machine-id").write_text("1")
    return shared_spool.Spool(str(tmp_path / "spool"), "submit")


def test_no_host_joins_while_a_peer_has_jobs_elsewhere(spool, tmp_path):
    probe = tmp_path / spool.look(None, False)["probe"]
    (tmp_path / "local").write_text(JOB)
    with pytest.raises(CondorError, match=r"ap2 can't move to .* hide 1 job"):
        spool.join(probe, {"ap2": spool.witness(probe)["witness"]})
    assert not spool.path.exists() and not probe.exists()


def test_a_host_that_comes_back_to_a_spool_asks_again(spool, tmp_path):
    spool.join(tmp_path / "probe", WILLING)
    assert stat.S_IMODE((spool.state / schedd_guard.AUTHENTICATION).stat().st_mode) == 0o1777
    assert spool.membership.exists() and "probe" in spool.look(None, False)


@pytest.mark.parametrize("link", ["", schedd_guard.STATE, f"{schedd_guard.STATE}/{schedd_guard.AUTHENTICATION}"])
def test_joining_follows_no_link(spool, tmp_path, link):
    (target := tmp_path / "target").mkdir(0o700)
    (spool.path / link).parent.mkdir(parents=True, exist_ok=True)
    (spool.path / link).symlink_to(target)
    with pytest.raises(OSError, match="is a link"):
        spool.join(tmp_path / "probe", WILLING)
    assert stat.S_IMODE(target.stat().st_mode) == 0o700 and not os.listdir(target)


def test_a_state_directory_of_another_account_is_refused(spool, tmp_path, monkeypatch):
    spool.state.mkdir(parents=True)
    monkeypatch.setattr(os, "geteuid", lambda: spool.state.stat().st_uid + 1)
    with pytest.raises(OSError, match="doesn't belong to root"):
        spool.join(tmp_path / "probe", WILLING)
