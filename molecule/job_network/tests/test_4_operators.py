"""The modules that an operator calls ad hoc."""

import pytest


@pytest.fixture
def call(lab):
    def call_module(name, flags=(), **arguments):
        return lab.module("ep1", f"larkpool.htcondor.{name}", arguments, args=list(flags), check=False).result("ep1")

    return call_module


def test_job_queue_creates_changes_and_removes_a_cap(ep1, start, call, near, undisturbed):
    job = start(ep1)
    assert call("job_queue", ["--check"], job=job.id, rate=5)["changed"]
    assert ep1.queue_of(job)["rate"] is None

    assert call("job_queue", job=job.id, rate="5Mbit")["jobs"][0]["rate"] == 5
    assert not call("job_queue", job=job.id, rate="5")["changed"]
    rows = ep1.host.out(f"ovs-vsctl --bare --columns=other_config find queue external_ids:larkpool-job={job.id}")
    assert rows.count("max-rate=5000000 ") == 2
    ep1.assert_capped(job, 5)

    assert call("job_queue", job=job.id, state="absent")["changed"]
    assert ep1.goodput(job) > 20
    undisturbed(job)


def test_a_raised_cap_is_no_larger_guarantee(ep1, start, call):
    job = start(ep1, request_bandwidth=10)
    (raised,) = call("job_queue", job=job.id, rate=50)["jobs"]
    assert (raised["rate"], raised["guaranteed"]) == (50, 10)
    assert call("job_queue", job=job.id, state="requested")["jobs"][0]["rate"] == 10


def test_job_queue_names_what_is_wrong(call):
    assert "999.0 is not running on this node" in call("job_queue", job="999.0", rate=5)["msg"]
    assert not call("job_queue", job="999.0", rate=5, missing_ok=True)["changed"]
    assert "reads as bytes" in call("job_queue", job="999.0", rate="5MB/s")["msg"]


def test_job_queue_info_puts_the_busiest_job_first(ep1, start, call, near):
    start(ep1, user="user2")
    busy = start(ep1, "exec iperf3 --client wan --port 5208 --time 100 --reverse", request_bandwidth=20)
    first, *others = call("job_queue_info")["jobs"]
    assert (first["job"], first["user"], first["requested"]) == (busy.id, "user1@shaped.test", 20)
    near(first["rate_in"] * 0.956, 20)
    assert others
