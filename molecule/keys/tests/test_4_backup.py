"""Rebuilding lost managers and a lost queue."""

import pytest

from larkpool.lab import wait_until

MANAGERS = ("cm1", "cm2")
LOSE = "systemctl stop condor && rm -rf /var/spool/condor /etc/condor/passwords.d /var/lib/larkpool"
GONE = {"pool_revoke_host": "gone", "pool_revoke_confirm": "gone", "pool_revoke_machine": "gone"}


def factor(lab):
    shown = lab["cm1"].out("condor_userprio -negotiator -allusers -af Name PriorityFactor", check=False)
    return dict(line.split() for line in shown.splitlines() if len(line.split()) == 2).get("user1@lab.example")


@pytest.fixture
def vault(tmp_path):
    (tmp_path / "password").write_text("backups")
    return f"--vault-password-file={tmp_path / 'password'}"


def test_lost_managers_and_a_lost_queue_come_back(lab, play, accepts, token, vault, tmp_path):
    ap, where = lab["ap1"], {"pool_backup_dir": str(tmp_path / "backups")}
    wait_until(lambda: lab["cm1"].ok("condor_userprio -setfactor user1@lab.example 4321"), "a negotiator")
    # The spooled input can't be compressed, so it travels in several pieces.
    ap.run("head -c 9M /dev/urandom > input", user="user1")
    commands = "executable = /usr/bin/sha256sum\ntransfer_executable = false\narguments = input\noutput = out\n"
    commands += "should_transfer_files = yes\ntransfer_input_files = input\nrequirements = MY.Go =?= true\nqueue\n"
    job = ap.out("condor_submit -terse -spool -", input=commands, user="user1").split()[0]
    tokens, key = token("ep1"), lab["cm1"].out("base64 -w0 /etc/condor/passwords.d/POOL")
    user_key = ap.out("sha256sum /etc/condor/passwords.d/AP")

    run = play("backup", vault, "-vvv", **where)
    files = [path for path in (tmp_path / "backups").rglob("*") if path.is_file()]
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
    assert all(path.read_bytes().startswith(b"$ANSIBLE_VAULT") for path in files if path.name != "manifest.json")
    assert sum(path.name.startswith("queue.") for path in files) == 3 and key not in run.output

    run = play("restore", vault, "--limit=ap1", check=False, **where)
    assert "Nothing was changed, as ap1 has 1 job(s) in its queue" in run.output and not run.changed

    play("revoke_host", **GONE)
    for manager in MANAGERS:
        lab[manager].run(LOSE)
    play("restore", vault, "--limit=central_managers", **where)
    ap.run(LOSE)
    play("restore", vault, "--limit=ap1", **where)
    lab.converge(args=["--limit=central_managers,ap1"])

    for manager in MANAGERS:
        assert accepts(manager, tokens)
        assert "gone@_" in lab[manager].out("condor_config_val DENY_READ")
    assert "gone@_" in ap.out("condor_config_val DENY_READ")
    assert ap.out("sha256sum /etc/condor/passwords.d/AP") == user_key
    assert float(wait_until(lambda: factor(lab), "the negotiator")) == pytest.approx(4321)
    lab["ep1"].run("systemctl restart condor")
    ap.run(["condor_qedit", job, "Go", "true"], user="user1")
    wait_until(lambda: ap.out(["condor_q", job, "-af", "JobStatus"]) == "4", "the restored job to end")
    ap.run(["condor_transfer_data", job], user="user1")
    assert ap.out("cat out", user="user1") == ap.out("sha256sum input", user="user1")

    # The job has ended, and comes back only for an admin who asks for that.
    ap.run(["condor_rm", job], check=False)
    wait_until(lambda: not ap.out("condor_q -allusers -af ClusterId"), "an empty queue")
    assert "Nothing else to restore" in play("restore", vault, "--limit=ap1", **where).output
    ap.run("rm /var/lib/larkpool/restored.json")
    run = play("restore", vault, "--limit=ap1", check=False, **where)
    assert "Nothing was changed, as ap1 has an empty queue" in run.output and not run.changed
    play("restore", vault, "--limit=ap1", pool_restore_overwrite="ap1", **where)
    wait_until(lambda: ap.out(["condor_q", job, "-af", "JobStatus"], check=False) == "1", "the job to be back")
    assert ap.ok("ls /var/lib/larkpool/replaced/*/job_queue.log")
