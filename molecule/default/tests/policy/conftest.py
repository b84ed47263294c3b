"""One-host pools of HTCondor 23.9 and 25, for tests that fill every slot or change the site's policy."""

import json

import pytest

from larkpool.lab import Lab, wait_until

VARIABLES = {
    "pool_name": "example.org",
    "pool_projects": [
        {"name": "atlas", "members": ["user1"], "share": 3},
        {"name": "cms", "members": ["user1", "user2", "user2@partner.org"]},
        {"name": "capped", "members": ["user2"], "cpus": 1, "surplus": False},
    ],
    "pool_no_project_percent": 0,
    "pool_default_memory": "200MB",
    "pool_default_disk": "5 MB",
    "pool_max_cpus": 2,
    "pool_max_gpus": 0,
    "pool_max_memory": "1000MB",
    "pool_max_disk": "1GB",
    "pool_config": {
        "NUM_CPUS": 9,
        "MEMORY": 9000,
        "RUNBENCHMARKS": False,
        "NEGOTIATOR_INTERVAL": 2,
        "SCHEDD_SEND_RESCHEDULE": False,
        "NEGOTIATOR_CYCLE_DELAY": 1,
        "NEGOTIATOR_MIN_INTERVAL": 1,
        "NEGOTIATOR_UPDATE_INTERVAL": 1,
        "SCHEDD_INTERVAL": 2,
        "SCHEDD_MIN_INTERVAL": 1,
        "PERIODIC_EXPR_INTERVAL": 1,
        "POLLING_INTERVAL": 1,
        "UPDATE_INTERVAL": 2,
        "ALLOW_WRITE": "$(ALLOW_WRITE) *@partner.org",
    },
}
SLEEPER = ["executable = /bin/sleep", "arguments = 600", "transfer_executable = false", "should_transfer_files = yes"]


class Pool:
    def __init__(self, lab):
        self.lab = lab
        self.host = lab["solo"]
        self.variables = VARIABLES

    def try_submit(self, user, *lines, count=1, env=()):
        self.host.write(f"/home/{user}/job.sub", "\n".join([*SLEEPER, *lines, f"queue {count}\n"]), user=user)
        return self.host.run(["env", *env, "condor_submit", "job.sub"], user=user, check=False)

    def submit(self, user, *lines, **options):
        """The id of the new cluster."""
        done = self.try_submit(user, *lines, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.partition("to cluster ")[2].partition(".")[0]

    def jobs(self, *which):
        return json.loads(self.host.out(["condor_q", "-allusers", "-json", *which]) or "[]")

    def wait_for(self, cluster, status, count=1):
        def reached():
            found = [ad for ad in self.jobs(cluster) if ad["JobStatus"] == status]
            return found if len(found) == count else None

        return wait_until(reached, f"{count} job(s) of cluster {cluster} in state {status}", interval=0.3)

    def claims(self):
        """Whom the negotiator charges for each busy slot."""
        ask = ["condor_status", "-constraint", 'Activity == "Busy"', "-af", "AccountingGroup ?: RemoteUser"]
        return sorted(self.host.out(ask).split())

    def wait_two_cycles(self):
        """Let a whole round of matchmaking pass."""
        ends = set()

        def passed():
            ends.add(self.host.out("condor_status -negotiator -af LastNegotiationCycleEnd0"))
            return len(ends) > 2

        wait_until(passed, "two negotiation cycles", interval=0.3)

    def module(self, name, /, *args, **arguments):
        return self.lab.module("solo", f"larkpool.htcondor.{name}", arguments, args=args, check=False).result("solo")

    def empty(self):
        self.host.run("condor_rm -all", check=False)
        leftovers = "condor_q -allusers -af ClusterId; condor_status -constraint DynamicSlot -af Name"
        wait_until(lambda: not self.host.out(leftovers), "the pool to empty", interval=0.3)


@pytest.fixture(scope="session", params=["trixie", "forky"])
def own_lab(request, tmp_path_factory):
    inventory = tmp_path_factory.mktemp("policy") / "hosts.json"
    groups = {name: {"hosts": {"solo": None}} for name in ("central_managers", "access_points", "execute_points")}
    solo = {"lab_image": request.param, **VARIABLES}
    inventory.write_text(json.dumps({"all": {"hosts": {"solo": solo}, "children": groups}}))
    lab = Lab(f"{Lab().name[:24]}-policy")
    lab.down()
    try:
        lab.up(inventory)
        yield lab
    finally:
        lab.down()


@pytest.fixture(scope="session")
def host(own_lab):
    """A host with HTCondor installed."""
    return own_lab["solo"]


@pytest.fixture(scope="session")
def converged(own_lab):
    own_lab["solo"].run("useradd -m user3 && useradd -m atlas.user1")
    own_lab.converge()
    return Pool(own_lab)


@pytest.fixture
def pool(converged):
    """The converged pool, with no job in it. ``user3`` and ``atlas.user1`` are accounts in no project."""
    yield converged
    converged.empty()
