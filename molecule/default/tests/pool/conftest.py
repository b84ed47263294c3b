import pytest
import yaml

from larkpool.lab import wait_until


@pytest.fixture
def converge(lab):
    """Converges some hosts, with knobs on top of the inventory's."""

    def run(hosts, knobs=None, *args, variables=None, **options):
        variables = {"extra_config": knobs or {}, **(variables or {})}
        return lab.converge(args=[f"--limit={hosts}", *args], variables=variables, **options)

    return run


@pytest.fixture
def slot(lab):
    """An attribute of a host's partitionable slot, as the collector has it."""
    return lambda host, attribute: lab["cm1"].out(
        ["condor_status", "-constraint", f'PartitionableSlot && Machine == "{host}"', "-af", attribute]
    )


@pytest.fixture
def edited_inventory(inventory, tmp_path):
    """A copy of the inventory in which some groups have other hosts."""

    def write(**groups):
        content = yaml.safe_load((inventory / "hosts.yml").read_text())
        for group in list(content.values()):
            content["all"]["hosts"] |= group["hosts"]
        content |= {group: {"hosts": dict.fromkeys(hosts)} for group, hosts in groups.items()}
        (tmp_path / "hosts.yml").write_text(yaml.safe_dump(content, sort_keys=False))
        return tmp_path / "hosts.yml"

    return write


class LongJob:
    """Runs on one host until it is told to end."""

    def __init__(self, lab, host):
        self.host = lab[host]
        script = "while [ ! -e /run/job-may-end ]; do sleep 0.2; done"
        self.host.run("rm -f /run/job-may-end")
        self.job = lab["ap1"].submit(script, requirements=f'Machine == "{host}"')
        self.job.wait_running()

    def finish(self):
        """Ends the job, which must have run undisturbed."""
        self.host.run("touch /run/job-may-end")
        assert self.job.wait()["ExitCode"] == 0
        assert self.job.read("log").count("Job executing on host") == 1
        wait_until(lambda: not self.host.ok("pgrep -x condor_starter"), "the starter to exit")


@pytest.fixture
def long_job(lab):
    started = []

    def start(host):
        started.append(LongJob(lab, host))
        return started[-1]

    yield start
    for each in started:
        each.job.remove()
