import pytest
import yaml

from larkpool.lab import wait_until

CONFIG = "/etc/condor/config.d"
AHEAD = "LD_PRELOAD=/usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1 FAKETIME=+10m FAKETIME_DONT_FAKE_MONOTONIC=1"


@pytest.fixture(scope="module")
def faketime(lab):
    lab["ep2"].run("apt-get update -qq && apt-get install -qqy libfaketime")


def test_stray_file(lab, doctor, broken):
    stray = f"{CONFIG}/99-stray.conf"
    harmless = "START = $(START) && true\nSLOT_TYPE_1 = 100%\nOWN_KNOB = 1\nif false\nTRUST_DOMAIN = x\nendif\n"
    lab["ep2"].write(stray, harmless)
    assert doctor("--limit=ep2") == []
    how = f"printf 'master_new_binary_restart=GRACEFUL\\nSTARTD.SLOT_TYPE_1 = 50%%\\n' >> {stray}"
    with broken("ep2", how, f"rm {stray}", "ep2"):
        cause = doctor.finds("config.overridden", ["ep2"], "--limit=ep2")
        assert cause == f"{stray} overrides the planned MASTER_NEW_BINARY_RESTART, STARTD.SLOT_TYPE_1"


def test_overrides_by_other_ways(lab, doctor, broken):
    stray, local = f"{CONFIG}/99-stray.conf", "/run/site"
    lab["ep2"].run(f"mkdir -p {local}/more")
    lab["ep2"].write(f"{local}/included", "UID_DOMAIN = x\nSTART = $(START) && true\n")
    lab["ep2"].write(f"{local}/more/00-first", "SLOT_TYPE_1 = 50%\n")
    text = f"include : {local}/included\nDENY_WRITE = nobody@x\nif true\nSTARTD.ALLOW_READ = x\nendif\n"
    lab["ep2"].write(stray, text)
    root = "/etc/condor/condor_config"
    how = f"cp -p {root} {local}/kept; echo 'LOCAL_CONFIG_DIR = {CONFIG}, {local}/more' >> {root}"
    with broken("ep2", how, f"cp -p {local}/kept {root}; rm -r {stray} {local}", "ep2"):
        assert [each["cause"] for each in doctor("--limit=ep2")] == [
            f"{stray} overrides the planned ALLOW_WRITE (with DENY_WRITE), STARTD.ALLOW_READ",
            f"{local}/included overrides the planned UID_DOMAIN",
            f"{local}/more/00-first overrides the planned SLOT_TYPE_1",
        ]


def test_edited_and_unreadable_files(lab, doctor, broken):
    file = f"{CONFIG}/10-larkpool-pool.conf"
    with broken("ep2", f"echo 'EDITED = 1' >> {file}", f"sed -i '/^EDITED/d' {file}", "ep2"):
        assert "10-larkpool-pool.conf (changed)" in doctor.finds("config.differs", ["ep2"], "--limit=ep2")
        lab["ep2"].run(f"sed -i 's/^EDITED.*/EDITED by hand/' {file}")
        assert file in doctor.finds("config.unreadable", ["ep2"], "--limit=ep2")


def test_pending_restart(lab, doctor):
    job = lab["ap1"].submit("sleep 300", requirements='Machine == "ep2"')
    try:
        job.wait_running()
        lab.module("ep2", "larkpool.htcondor.condor_config", {"name": "95-cpus", "knobs": {"NUM_CPUS": 7}})
        assert doctor.finds("service.restart", ["ep2"], "--limit=ep2") == "a restart is pending for NUM_CPUS"
    finally:
        lab.module("ep2", "larkpool.htcondor.condor_config", {"name": "95-cpus", "state": "absent"})
        job.remove()
    assert doctor("--limit=ep2") == []


def test_host_missing_from_the_collector(lab, doctor):
    def age(host):
        return int(lab[host].out("ps -o etimes= -C condor_master"))

    def missed():
        lab["cm1"].run("condor_advertise INVALIDATE_SCHEDD_ADS /run/withdraw")
        return doctor("--limit=ap1")

    # A collector that is younger than the schedd may only be waiting for its next update.
    if age("ap1") + 5 > age("cm1"):
        lab["ap1"].run("systemctl restart condor")
    lab["cm1"].write("/run/withdraw", 'MyType = "Query"\nTargetType = "Scheduler"\nRequirements = true\n')
    (found,) = wait_until(missed, "the schedd to be missed", 90)
    assert (found["check"], found["cause"]) == ("collector.missing", "the collector on cm1 doesn't list its schedd")
    lab["ap1"].run("condor_reconfig")
    doctor.wait_healthy("--limit=ap1")


def test_clock_of_the_daemons(lab, doctor, broken, faketime):
    drop_in, restart = "/run/systemd/system/condor.service.d", "systemctl daemon-reload; systemctl restart condor"
    how = f"mkdir -p {drop_in}; printf '[Service]\\nEnvironment={AHEAD}\\n' > {drop_in}/clock.conf; {restart}"
    with broken("ep2", how, f"rm -r {drop_in}; {restart}", "ep2"):
        ahead = ["condor_status", "-constraint", "MyCurrentTime > LastHeardFrom + 500", "-af", "Machine"]
        wait_until(lambda: lab["cm1"].out(ahead), "an ad from the future")
        assert "10 minutes ahead of that of cm1" in doctor.finds("clock.skew", ["ep2"], "--limit=cm1,ep2")
        # With the module's clock off as well, the whole host's is.
        lab["ep2"].write("/usr/local/bin/python-ahead", f'#!/bin/sh\n{AHEAD} exec python3 "$@"\n', mode="755")
        interpreter = "ansible_python_interpreter=/usr/local/bin/python-ahead"
        cause = doctor.finds("clock.skew", ["ep2"], "--limit=ep2", "-e", interpreter)
        assert "10 minutes ahead of the control node's" in cause


def test_incompatible_versions(lab, doctor, inventory, tmp_path):
    content = yaml.safe_load((inventory / "hosts.yml").read_text())
    content["execute_points"]["hosts"]["ep3"] = {"pool_config": {}}
    (larger := tmp_path / "hosts.yml").write_text(yaml.safe_dump(content))
    try:
        lab.converge(inventory=larger, args=["--limit=ep3"])
        report = lab.module("ep3", "larkpool.htcondor.doctor", inventory=larger, check=False).result("ep3")
    finally:
        lab["ep3"].run("systemctl stop condor")
    (found,) = report["findings"]
    assert found["check"] == "versions.incompatible"
    assert "HTCondor 25." in found["cause"] and "cm1 runs 23.9" in found["cause"]


def test_stuck_collector(doctor, broken):
    pid = "$(pgrep -x condor_collecto)"
    with broken("cm1", f"kill -STOP {pid}", f"kill -CONT {pid}"):
        assert "no answer in 5 s" in doctor.finds("collector.silent", ["cm1"], "--timeout=5")


def test_dead_collector(lab, doctor):
    lab["cm1"].run("systemctl stop condor")
    try:
        doctor.finds("service.stopped", ["cm1"])
        assert "of cm1 are refused" in doctor.finds("network.blocked", ["ep1", "ep2"], "--limit=execute_points")
    finally:
        lab["cm1"].run("systemctl start condor")
        for host in ("ap1", "ep1", "ep2"):
            lab[host].run("systemctl restart condor")
    doctor.wait_healthy()
