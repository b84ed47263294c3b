"""One job on each worker runs through all that a file's tests do to the pool, and must then have run just once."""

import contextlib
import json

import pytest
import yaml

from larkpool.lab import wait_until

BLACKHOLE = """
table inet blackhole {
    chain input { type filter hook input priority 0; iif lo accept; tcp dport != 22 drop; meta l4proto udp drop; }
}
"""


class Pool:
    def __init__(self, lab):
        self.lab = lab

    def runs(self, host, daemon):
        return self.lab[host].ok(["pgrep", "-x", f"condor_{daemon}"[:15]])

    def running(self, daemon, hosts):
        return [host for host in hosts if self.runs(host, daemon)]

    def only(self, daemon, hosts):
        """The one of these hosts that runs a daemon, once there is just one."""
        return wait_until(lambda: len(found := self.running(daemon, hosts)) == 1 and found[0], f"one {daemon}", 120)

    def ads(self, manager, constraint, socket=""):
        """Of one collector of a manager."""
        collector = self.lab[manager].out("condor_config_val LARKPOOL_OWN_COLLECTOR") + (socket and f"?sock={socket}")
        query = ["condor_status", "-pool", collector, "-any", "-json", "-constraint", constraint]
        return json.loads(self.lab[manager].out(query) or "[]")

    def kill(self, host):
        self.lab[host].run("systemctl kill --signal=KILL condor; systemctl stop condor")

    @contextlib.contextmanager
    def cut_off(self, host):
        """Packets vanish, with no refusal. SSH goes on working."""
        self.lab[host].run("nft -f -", input=BLACKHOLE)
        try:
            yield
        finally:
            self.lab[host].run("nft delete table inet blackhole")

    def run_job(self, worker, timeout=120):
        job = self.lab["ap1"].submit("true", requirements=f'Machine == "{worker}"')
        assert job.wait(timeout)["ExitCode"] == 0

    def converge(self, hosts="all", *args, **options):
        return self.lab.converge(args=[f"--limit={hosts}", *args], **options)


@pytest.fixture(scope="session")
def pool(lab):
    return Pool(lab)


@pytest.fixture
def edited(inventory, tmp_path):
    """A copy of the inventory with more variables for some hosts, or more hosts in some groups."""

    def write(groups=None, **variables):
        content = yaml.safe_load((inventory / "hosts.yml").read_text())
        for group, names in (groups or {}).items():
            content[group]["hosts"] |= dict.fromkeys(names)
        content["all"]["hosts"] = variables
        (tmp_path / "hosts.yml").write_text(yaml.safe_dump(content, sort_keys=False))
        return tmp_path / "hosts.yml"

    return write


@pytest.fixture(scope="module")
def long_jobs(lab):
    workers, script = ("ep1", "ep2"), "while [ ! -e /run/job-may-end ]; do sleep 0.5; done"
    for worker in workers:
        lab[worker].run("rm -f /run/job-may-end")
    jobs = [lab["ap1"].submit(script, requirements=f'Machine == "{worker}"') for worker in workers]
    try:
        for job in jobs:
            job.wait_running()
        yield jobs
        for worker in workers:
            lab[worker].run("touch /run/job-may-end")
        for job in jobs:
            assert job.wait(120)["ExitCode"] == 0
            assert job.read("log").count("Job executing on host") == 1
    finally:
        for job in jobs:
            job.remove()
