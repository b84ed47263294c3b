import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_queues import job_option, matching
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import MAX_RATE, MBIT, parse_rate, to_mbit
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.mark.parametrize(
    "text", [1000, "1000", 1000.0, " 1000\r", "1G", "1Gbit", "1 gbit/s", "1Gbps", "1Gb/s", "1000MBIT"]
)
def test_one_rate_in_many_spellings(text):
    assert parse_rate(text) == 10**9


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("100MB/s", "write 800Mbit"),
        ("1 GBytes", "reads as bytes"),
        ("1,000", "not a rate"),
        (-1, "not a rate"),
        (True, "not a rate"),
        ("", "not a rate"),
        ("nan", "not a rate"),
        (10**9, "a bare number is in Mbit/s"),
        ("0.5bit", "whole number"),
    ],
)
def test_a_doubtful_rate_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_rate(text)


@settings(derandomize=True)
@given(st.integers(1000, MAX_RATE))
def test_a_rate_survives_the_round_trip(rate):
    assert parse_rate(to_mbit(rate)) == parse_rate(f"{rate}bit") == rate


@settings(derandomize=True)
@given(st.text("0123456789.kMGbit/s eB-", max_size=12))
def test_any_text_is_a_rate_or_a_value_error(text):
    try:
        rate = parse_rate(text)
    except ValueError as error:
        assert repr(text) in str(error)
    else:
        assert 0 <= rate <= 400_000 * MBIT


def test_jobs_are_found_by_id_cluster_or_global_id():
    jobs = [{"job": id, "global_job_id": f"{ap}#{id}#99"} for ap, id in (("a", "1.1"), ("a", "1.10"), ("b", "11.1"))]
    assert matching(jobs, "1.10") == [jobs[1]]
    assert matching(jobs, "1") == jobs[:2]
    assert matching(jobs, "b#11.1") == matching(jobs, "b#11.1#99") == [jobs[2]]
    with pytest.raises(ValueError, match="quote it"):
        job_option(1.10)
