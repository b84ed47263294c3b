"""Shutting a host out, and letting it in again."""

from larkpool.lab import wait_until

MANAGERS = ("cm1", "cm2")
EP1 = {"pool_revoke_host": "ep1", "pool_revoke_confirm": "EP1"}


def listed(lab, manager):
    return lab[manager].out(f"condor_status -pool {lab[manager].address} -any -af Machine").split()


def test_nothing_is_revoked_without_its_name(play, accepts, token):
    run = play("revoke_host", check=False, pool_revoke_host="ep1", pool_revoke_confirm="ap1")
    assert run.rc and "To confirm, type ep1" in run.output and accepts("cm1", token("ep1"))


def test_an_unreachable_host_is_refused_at_once_and_its_job_runs_on(
    lab, play, accepts, token, unreachable, running_job
):
    stolen = token("ep1")

    def denials():
        return [
            lab[each].out("grep -c 'DENIED to ep1@_execute' /var/log/condor/Collector1Log || true") for each in MANAGERS
        ]

    def denied_everywhere():
        lab["ep1"].run("systemctl reload condor")  # so that it advertises, over the sessions that it has
        return all(now != then for now, then in zip(denials(), before, strict=True))

    before = denials()
    assert accepts("cm1", stolen, "collector1")
    with unreachable("ep1"):
        play("revoke_host", **EP1)
    assert not [manager for manager in MANAGERS if accepts(manager, stolen)]
    assert not [manager for manager in MANAGERS if accepts(manager, stolen, "collector1")]
    wait_until(denied_everywhere, "the open sessions to be denied", 60, 3)
    assert not [manager for manager in MANAGERS if "ep1" in listed(lab, manager)]

    # Now that it answers, it is removed too. Its claim is still open, and must bring it no other job.
    waiting = lab["ap1"].submit("true")
    play("revoke_host", **EP1)
    running_job()
    wait_until(lambda: not lab["ep1"].ok("systemctl is-active condor"), "ep1 to stop")
    assert "executing" not in waiting.read("log")

    # As if ap1 had been down for every revocation.
    lab["ap1"].run("rm /var/lib/larkpool/trust.json")
    run = lab.converge(check=False)
    assert '"ep1": [' in lab["ap1"].out("cat /var/lib/larkpool/trust.json")
    assert "ep1 is revoked" in run.result("ep1")["msg"] and not accepts("cm1", stolen)

    play("admit_host", pool_admit_host="ep1")
    lab.converge(args=["--limit=ep1"])
    assert waiting.wait()["ExitCode"] == 0
    assert not [manager for manager in MANAGERS if accepts(manager, stolen)]
