"""Keys and tokens: where they are, what they allow, and that no run replaces or shows them."""

import base64

import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils.idtokens import key_name, scramble

KEY = "/etc/condor/passwords.d/POOL"
TOKEN = "/etc/condor/tokens.d/larkpool-host"
BY_TOKEN = "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=IDTOKENS"


def key_file(lab):
    return base64.b64decode(lab["cm1"].out(f"base64 -w0 {KEY}"))


def test_each_key_is_only_where_it_belongs(lab, infra):
    held = {name: lab[name].out("ls /etc/condor/passwords.d || true").split() for name in ("cm1", "ap1", "ep1", "ep2")}
    assert held == {"cm1": ["POOL", key_name(key_file(lab))], "ap1": ["AP"], "ep1": [], "ep2": []}
    for file in (infra("cm1").file(KEY), infra("ep1").file(TOKEN)):
        assert (file.user, file.mode) == ("root", 0o600)


@pytest.mark.parametrize(("host", "own", "other"), [("ep1", "STARTD", "SCHEDD"), ("ap1", "SCHEDD", "STARTD")])
def test_a_token_allows_only_its_hosts_roles(lab, host, own, other):
    levels = [f"ADVERTISE_{own}", f"ADVERTISE_{other}", "WRITE", "DAEMON", "ADMINISTRATOR", "NEGOTIATOR"]
    allowed = [level for level in levels if lab[host].ok(f"condor_ping -type collector -quiet {level}")]
    assert allowed == [f"ADVERTISE_{own}"]


def test_a_hosts_token_neither_submits_nor_buys_another(lab):
    ep = lab["ep1"]
    schedd = ep.out("condor_status -schedd -af MyAddress")
    assert ep.ok(["condor_ping", "-address", schedd, "-quiet", "READ"])
    assert not ep.ok(["condor_ping", "-address", schedd, "-quiet", "WRITE"])
    job = "executable = /bin/true\nqueue\n"
    assert not ep.ok("condor_submit -remote ap1 -", input=job)
    assert not ep.ok("condor_token_fetch -type collector")
    assert not ep.ok("condor_token_fetch -type collector -key POOL")


def test_a_hosts_token_administers_no_other_host(lab):
    ep = lab["ep1"]
    others = ep.out("""condor_status -any -constraint 'Machine != "ep1" && MyAddress isnt undefined' -af MyAddress""")
    rights = []
    for address in set(others.split()):
        said = ep.out(
            ["condor_ping", "-address", address, "-table", "READ", "WRITE", "DAEMON", "ADMINISTRATOR"], check=False
        )
        rights += [line.split()[0] for line in said.splitlines() if " ALLOW " in line]
    # An ad can outlive its daemon, which then gives no answer.
    assert set(rights) == {"READ"}
    assert len(rights) >= 5
    assert not ep.ok("condor_userprio -setfactor user1@lab.example 1")
    assert not ep.ok("condor_drain ep2")
    assert not ep.out("condor_status -startd -direct ep2 -af ClaimId Capability", check=False).count("#")


def test_a_host_advertises_under_its_own_name_only(lab):
    claims = [("x@ep2", "ep2"), ("y@ep2", "ep1"), ("ep2", "ep1"), ("z@ep1", "ep1")]
    claims.insert(0, ('e@ep1" ?: "e@ep2', "ep1"))  # an expression
    for name, machine in claims:
        ad = f'MyType = "DaemonMaster"\nName = "{name}"\nMachine = "{machine}"\nMyAddress = "<10.77.0.12:9>"\nProbe = 1'
        lab["ep1"].run("condor_advertise UPDATE_MASTER_AD -", input=ad, check=False)
    assert lab["cm1"].out("condor_status -master -constraint 'Probe == 1' -af Name").split() == ["z@ep1"]
    gone = 'MyType = "Query"\nTargetType = "DaemonMaster"\nName = "z@ep1"\nRequirements = TARGET.Probe == 1'
    lab["cm1"].run("condor_advertise INVALIDATE_MASTER_ADS -", input=gone)


def test_a_users_token_is_good_at_its_access_point_only(lab):
    lab["ap1"].run("condor_token_fetch -token mine", user="user2")
    try:
        assert lab["ap1"].ok(f"{BY_TOKEN} condor_ping -type schedd -quiet WRITE", user="user2")
        assert not lab["ap1"].ok(f"{BY_TOKEN} condor_ping -type collector -quiet READ", user="user2")
    finally:
        lab["ap1"].run("rm ~/.condor/tokens.d/mine", user="user2")


@pytest.mark.parametrize("from_vault", [False, True])
def test_a_lost_token_is_issued_again_and_no_secret_is_shown(lab, converge, from_vault):
    key = key_file(lab)
    secret = scramble(key).decode()
    lab["ep1"].run(f"rm {TOKEN}")
    run = converge("cm1,ep1", None, "-vvvv", "--diff", variables={"pool_signing_key": secret} if from_vault else {})
    signature = lab["ep1"].out(f"cat {TOKEN}").rpartition(".")[2]
    logs = run.output + "".join(lab[host].out("journalctl --no-pager") for host in ("cm1", "ep1"))
    assert not [text for text in (signature, secret, base64.b64encode(key).decode()) if text in logs]
    assert key_file(lab) == key


def test_another_key_from_the_vault_is_refused(lab, converge):
    key = key_file(lab)
    run = converge("cm1", variables={"pool_signing_key": "x" * 40}, check=False)
    assert "pool_signing_key is not the key in" in run.result("cm1")["msg"]
    assert key_file(lab) == key


def test_with_the_manager_unreachable_no_key_is_made(lab, converge):
    rule = "table inet down { chain input { type filter hook input priority 0; tcp dport 22 reject with tcp reset; }; }"
    lab["cm1"].run(["nft", rule])
    lab["ep1"].run(f"mv {TOKEN} /root/token")
    try:
        run = converge("ep1", check=False)
    finally:
        lab["cm1"].run("nft delete table inet down")
        lab["ep1"].run(f"mv /root/token {TOKEN}")
    assert "the central manager cm1 can't be asked" in run.result("ep1")["msg"]
    assert not lab["ep1"].ok(f"test -e {KEY}")


def test_one_run_mends_the_pool_after_its_manager_loses_the_key(lab):
    old = key_file(lab)
    lab["cm1"].run(f"systemctl stop condor && rm {KEY}*")
    lab.converge()
    assert key_file(lab) != old
    assert lab["ap1"].submit("true").wait()["ExitCode"] == 0
