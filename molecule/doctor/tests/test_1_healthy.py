import json

DOCTOR = "larkpool.htcondor.doctor"
HOSTS = ["ap1", "cm1", "ep1", "ep2"]
# The node agent adds to known_hosts when it first calls the startd.
STATE = (
    "find /etc/condor /etc/larkpool /var/lib/larkpool -type f ! -name known_hosts "
    "-printf '%p %T@ %m\\n' 2>/dev/null | sort;"
    " pgrep 'condor_(master|startd|schedd|collec)'; grep -c SIGHUP /var/log/condor/MasterLog || true"
)


def test_a_site_that_runs_jobs_is_healthy_and_stays_untouched(lab, doctor):
    jobs = [lab["ap1"].submit("sleep 300", requirements=f'Machine == "{host}"') for host in ("ep1", "ep2")]
    try:
        for job in jobs:
            job.wait_running()
        before = {host: lab[host].out(STATE) for host in HOSTS}
        lab["ep2"].run("rm -f /etc/condor/known_hosts")
        done = doctor.command()
        assert not lab["ep2"].ok("grep -q ^ep2 /etc/condor/known_hosts")
        assert (done.returncode, done.stdout) == (0, "0 fault(s) and 0 warning(s) on 4 host(s).\n"), done.stderr
        assert {host: lab[host].out(STATE) for host in HOSTS} == before
    finally:
        for job in jobs:
            job.remove()


def test_command_playbook_and_module_agree_and_show_no_secret(lab, doctor, broken):
    secrets = [lab["ep1"].out("head -1 /etc/condor/tokens.d/larkpool-host").rpartition(".")[2], "hunter2"]
    stray = "/etc/condor/config.d/99-stray.conf"
    lab["ap1"].run("systemctl stop condor")
    try:
        lab["ep1"].write(stray, "UID_DOMAIN = hunter2\n")
        found = doctor()
        playbook = lab.playbook(DOCTOR, args=["-vvv"], check=False)
        module = lab.module("all", DOCTOR, args=["--become", "-vvv"], check=False)
    finally:
        lab["ep1"].run(f"rm {stray}")
        lab["ap1"].run("systemctl start condor")
    # The others can't connect to ap1, and that is no finding of its own.
    assert [(each["check"], each["hosts"]) for each in found] == [
        ("config.overridden", ["ep1"]),
        ("service.stopped", ["ap1"]),
    ]
    assert playbook.rc and playbook.results[-1].result["findings"] == found
    assert "FAULT service.stopped on ap1" in playbook.output
    assert [each for host in ("ep1", "ap1", "cm1", "ep2", "ep3") for each in module.result(host)["findings"]] == found
    assert sorted(each.host for each in module.results if each.failed) == ["ap1", "ep1"]
    assert not playbook.changed and not module.changed
    for secret in secrets:
        assert secret not in playbook.output + module.output + json.dumps(found)
    doctor.wait_healthy()


def test_bad_input_is_named(doctor):
    assert "matches no host" in doctor.finds("inventory.error", [], "--limit=nobody")
    (found,) = doctor("-e", "pool_prot=1")
    assert found["check"] == "inventory.error" and "pool_port" in found["remedy"]
