"""A bad request gets a clear answer, and harms no slot."""

import pytest

from larkpool.lab import LabError, wait_until

NOT_A_NUMBER = "whole number of Mbit/s"
TOO_MUCH = "maximum of 800 Mbit/s"


@pytest.mark.parametrize(
    ("commands", "answer"),
    [
        ({"request_bandwidth": -5000}, NOT_A_NUMBER),
        ({"request_bandwidth": 10.5}, NOT_A_NUMBER),
        ({"request_bandwidth": '"100"'}, NOT_A_NUMBER),
        ({"request_bandwidth": "0 - 5000"}, NOT_A_NUMBER),
        ({"request_bandwidth": "ifThenElse(TARGET.Cpus > 1, -5000, 10)"}, NOT_A_NUMBER),
        ({"request_bandwidth": 10, "+_condor_RequestBandwidth": -5000}, NOT_A_NUMBER),
        ({"request_bandwidth": -1, "+LarkpoolRequestIsPlain": True}, NOT_A_NUMBER),
        ({"request_bandwidth": 801}, TOO_MUCH),
        ({"request_bandwidth": "30 * 30"}, TOO_MUCH),
    ],
)
def test_submit_refuses(ep1, commands, answer):
    with pytest.raises(LabError, match=answer):
        ep1.submit("true", **commands)


@pytest.mark.parametrize("request_text", ["RequestCpus * 15", "30.0"])
def test_a_request_that_comes_to_a_whole_number_runs(ep1, start, request_text):
    job = start(ep1, request_cpus=2, request_bandwidth=request_text)
    assert ep1.queue_of(job)["rate"] == 30


def test_a_request_spoilt_by_qedit_is_held_until_it_is_mended(lab, ep1):
    def condor(*command):
        lab["ap1"].run(command, user="user1")

    edits = {
        "-5000": NOT_A_NUMBER,
        "10.5": NOT_A_NUMBER,
        "ifThenElse(random(2), 10, -5000)": NOT_A_NUMBER,
        "900": TOO_MUCH,
    }
    jobs = {edit: ep1.submit("true", hold=True, request_bandwidth=10) for edit in edits}
    for edit, job in jobs.items():
        condor("condor_qedit", job.id, f"RequestBandwidth={edit}")
        condor("condor_release", job.id)
    ep1.run("true", request_bandwidth=10)
    for edit, job in jobs.items():
        ad = wait_until(lambda: (ad := job.ad())["JobStatus"] == 5 and ad, "the hold")  # noqa: B023
        assert edits[edit] in ad["HoldReason"]
        assert not ad.get("NumShadowStarts")
        condor("condor_qedit", job.id, "RequestBandwidth=10")
        condor("condor_release", job.id)
    assert [job.wait()["ExitCode"] for job in jobs.values()] == [0] * len(jobs)
    wait_until(lambda: ep1.advertised("Bandwidth") == "1000", "the slot to be whole again")


def test_better_analyze_names_a_request_that_no_slot_can_meet(lab, ep1, start):
    start(ep1, request_bandwidth=700)
    wait_until(lambda: ep1.advertised("Bandwidth") == "300", "the slot to shrink")
    job = ep1.submit("true", request_bandwidth=750)
    try:
        analysis = lab["ap1"].out(["condor_q", "-better-analyze", job.id], user="user1")
    finally:
        job.remove()
    assert "target.bandwidth >= requestbandwidth" in analysis.lower()
    assert "requestbandwidth = 750" in analysis.lower()
