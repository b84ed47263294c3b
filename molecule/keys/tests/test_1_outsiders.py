"""A guest worker and a second pool: they run real jobs, get only willing ones, and can't pass for the pool's own."""

from larkpool.lab import wait_until

NAT = """
ip netns add home && ip link add out type veth peer name in netns home && ip addr add 192.168.9.1/24 dev out
ip link set out up && ip -n home addr add 192.168.9.2/24 dev in && ip -n home link set in up
ip -n home link set lo up
ip -n home route add default via 192.168.9.1 && echo 1 >/proc/sys/net/ipv4/ip_forward
nft 'table ip home { chain out { type nat hook postrouting priority 100; ip saddr 192.168.9.2 masquerade; }; }'
"""
BY_TOKEN = "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=IDTOKENS"


def ad(kind, name, machine, more=""):
    return f'MyType = "{kind}"\nName = "{name}"\nMachine = "{machine}"\nMyAddress = "<10.77.0.21:9>"\nProbe = 1\n{more}'


def probes(host, kind):
    return host.out(f"condor_status -pool {host.address} {kind} -constraint 'Probe == 1' -af Name").split()


def test_an_unprivileged_guest_behind_nat_runs_willing_jobs_only(lab, play, tmp_path):
    guest, ap = lab["guest"], lab["ap1"]
    run = play("invite_guest", "-vvv", pool_invite_name="Laptop", pool_invite_dir=str(tmp_path))
    given = tmp_path / "laptop"
    assert (given / "tokens.d/token").read_text().rpartition(".")[2].strip() not in run.output
    assert given.stat().st_mode & 0o777 == 0o700
    for name in ("start", "condor_config", "tokens.d/token"):
        guest.write(f"worker/{name}", (given / name).read_text(), mode="700", user="user2")
    guest.run(f"[ -e /run/netns/home ] || {{ {NAT} }}")
    guest.run(
        "systemd-run --collect -u worker --uid=user2 -p NetworkNamespacePath=/run/netns/home /home/user2/worker/start"
    )
    there = 'Machine == "laptop.guest.invalid"'
    # Its own START would refuse the unwilling job. A guest need not keep that, so here it doesn't.
    guest.write("worker/condor_config.local", "START = true\n", user="user2")
    guest.run("systemctl restart worker")
    unwilling = ap.submit("true", requirements=there)
    try:
        willing = ap.submit("id -un; hostname -I", requirements=there, **{"+WantGlidein": "true"})
        assert willing.wait(120)["ExitCode"] == 0
        assert willing.read().split()[:2] == ["user2", "192.168.9.2"]
        assert unwilling.ad()["JobStatus"] == 1 and "executing" not in unwilling.read("log")

        tool = f"CONDOR_CONFIG=$HOME/worker/condor_config {BY_TOKEN}"
        for kind, name, machine in [
            ("Machine", "slot9@ep1", "ep1"),
            ("Machine", "slot9@ep1", "laptop.guest.invalid"),
            ("Submitter", "slot9@ep1", "laptop.guest.invalid"),
            ("Machine", 'e@laptop.guest.invalid" ?: "slot9@ep1', "laptop.guest.invalid"),
            ("Machine", "own@laptop.guest.invalid", "laptop.guest.invalid"),
        ]:
            forged = ad(kind, name, machine, 'ScheddName = "laptop.guest.invalid"')
            guest.run(f"{tool} condor_advertise UPDATE_STARTD_AD -", input=forged, user="user2", check=False)
        assert wait_until(lambda: probes(lab["cm1"], "-any"), "the guest's own ad") == ["own@laptop.guest.invalid"]
        levels = ["ADVERTISE_STARTD", "ADVERTISE_SCHEDD", "WRITE", "DAEMON", "ADMINISTRATOR"]
        ping = f"{tool} condor_ping -address '<10.77.0.10:9618?sock=collector>' -quiet"
        assert [level for level in levels if guest.ok(f"{ping} {level}", user="user2")] == ["ADVERTISE_STARTD"]

        taken = ap.submit("sleep 300", requirements=there, **{"+WantGlidein": "true"})
        taken.wait_running()
        play("revoke_host", pool_revoke_host="laptop", pool_revoke_confirm="laptop", pool_revoke_compromised=True)
        wait_until(lambda: taken.ad()["JobStatus"] == 1, "its job to be back in the queue", 60)
        assert not guest.ok(f"{ping} ADVERTISE_STARTD", user="user2") and not probes(lab["cm1"], "-any")
    finally:
        ap.run("condor_rm -all", check=False)
        guest.run("systemctl stop worker")


def test_a_willing_job_flocks_and_its_owner_is_nobody_there(lab, play, inventory, tmp_path):
    far, ap, theirs = lab["far"], lab["ap1"], inventory.with_name("far")
    lab.converge(inventory=theirs)
    play("invite_access_point", inventory=theirs, pool_invite_name="ap1", pool_invite_dir=str(tmp_path))
    token = (tmp_path / "ap1/token").read_text()
    flock = [{"name": "far.example", "managers": far.address, "token": token}]
    run = lab.converge(args=["--limit=ap1", "-vvv", "--diff"], variables={"pool_flock_to": flock})
    assert token.rpartition(".")[2].strip() not in run.output
    unwilling = ap.submit("true", requirements='Machine == "far"')
    try:
        willing = ap.submit("id -un", requirements='Machine == "far"', **{"+WantFlocking": "true"})
        assert willing.wait(150)["ExitCode"] == 0
        assert willing.read().split() == ["nobody"]
        assert ap.submit("true").wait(60)["LastRemoteHost"].endswith("@ep1")
        assert unwilling.ad()["JobStatus"] == 1 and "executing" not in unwilling.read("log")
    finally:
        unwilling.remove()

    levels = ["ADVERTISE_SCHEDD", "ADVERTISE_STARTD", "ADVERTISE_MASTER", "WRITE", "DAEMON", "ADMINISTRATOR"]
    ping = f"{BY_TOKEN} condor_ping -address '<{far.address}:9618?sock=collector>' -quiet"
    assert [level for level in levels if ap.ok(f"{ping} {level}")] == ["ADVERTISE_SCHEDD"]
    for name in ("user1@far.example", "atlas.user1@lab.example", "user2@lab.example"):
        forged = ad("Submitter", name, "ap1", 'ScheddName = "ap1"\nScheddIpAddr = "<10.77.0.21:9>"')
        ap.run(f"condor_advertise -pool {far.address} UPDATE_SUBMITTOR_AD -", input=forged, check=False)
    assert wait_until(lambda: probes(far, "-submitters"), "the honest ad") == ["user2@lab.example"]
    assert not far.ok(f"condor_reconfig -pool {far.address} -name ap1 -schedd")

    # With flocking turned off, the claim that is still open there gets no other job.
    far.run("rm -f /run/may-end")
    outside = {"requirements": 'Machine == "far"'}
    last = ap.submit("until [ -e /run/may-end ]; do sleep 0.5; done", **outside, **{"+WantFlocking": "true"})
    last.wait_running()
    unwilling = ap.submit("true", **outside)
    try:
        lab.converge(args=["--limit=ap1"])
        far.run("touch /run/may-end")
        assert last.wait()["ExitCode"] == 0
        assert ap.submit("true").wait(60)["LastRemoteHost"].endswith("@ep1")
        assert unwilling.ad()["JobStatus"] == 1 and "executing" not in unwilling.read("log")
    finally:
        unwilling.remove()
    far.run("systemctl stop condor")
