import contextlib

import pytest

from larkpool.lab import wait_until


@pytest.fixture(scope="session")
def play(lab):
    """``play("rotate_key", "--check", pool_renew_all=True)`` runs one of the playbooks."""

    def run(name, *args, check=True, inventory=None, **variables):
        options = {"args": args, "variables": variables, "check": check, "inventory": inventory}
        return lab.playbook(f"larkpool.htcondor.{name}", **options)

    return run


@pytest.fixture(scope="session")
def accepts(lab):
    """Whether a manager's collector takes a token file, in a new session from outside the pool."""

    def ask(manager, tokens, socket="collector"):
        lab["guest"].write("/root/tokens/probe", tokens, mode="600")
        knobs = ["_CONDOR_SEC_TOKEN_DIRECTORY=/root/tokens", "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=IDTOKENS"]
        return lab["guest"].ok(
            ["env", *knobs, "condor_status", "-pool", f"{lab[manager].address}:9618?sock={socket}", "-collector"]
        )

    return ask


@pytest.fixture(scope="session")
def token(lab):
    return lambda host: lab[host].out("cat /etc/condor/tokens.d/larkpool-host") + "\n"


@pytest.fixture(scope="session")
def unreachable(lab):
    """Within it, Ansible can't log in to these hosts."""

    @contextlib.contextmanager
    def cut(*hosts):
        rule = "chain input { type filter hook input priority 0; tcp dport 22 reject with tcp reset; }"
        for host in hosts:
            lab[host].run(["nft", f"table inet down {{ {rule}; }}"])
        try:
            yield
        finally:
            for host in hosts:
                lab[host].run("nft delete table inet down")

    return cut


@pytest.fixture
def running_job(lab):
    """A job on ep1. Calling this ends it, and it must have run undisturbed."""
    lab["ep1"].run("rm -f /run/may-end")
    job = lab["ap1"].submit("until [ -e /run/may-end ]; do sleep 0.5; done", requirements='Machine == "ep1"')
    job.wait_running()

    def finish():
        lab["ep1"].run("touch /run/may-end")
        assert job.wait()["ExitCode"] == 0
        assert job.read("log").count("Job executing on host") == 1
        wait_until(lambda: not lab["ep1"].ok("pgrep -x condor_starter"), "the starter to exit")

    yield finish
    job.remove()
