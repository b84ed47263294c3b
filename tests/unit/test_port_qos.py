import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils.port_qos import wanted_qos
from hypothesis import given, settings
from hypothesis import strategies as st


@settings(derandomize=True)
@given(st.lists(st.integers(1, 50_000), max_size=8))
def test_rates_read_back_as_given(rates):
    queues = [{"id": number, "min_rate": rate, "max_rate": f"{rate * 8}Mbit"} for number, rate in enumerate(rates)]
    described = wanted_qos("400G", queues, None, "3.2.0").describe()
    assert [(queue["min_rate"], queue["max_rate"]) for queue in described["queues"]] == [(r, r * 8) for r in rates]


def test_the_links_speed_is_the_default():
    assert wanted_qos(None, [], 25 * 10**9, "2.17.9").describe()["max_rate"] == 25_000


@pytest.mark.parametrize(
    ("max_rate", "queues", "cause"),
    [
        (None, [], "reports no speed"),
        ("40G", [], "can't shape above 34 Gbit/s"),
        (0, [], "takes for no limit"),
        (100, [{"id": 1, "max_rate": "10MB/s"}], "queue 1: max_rate: .* reads as bytes"),
        (100, [{"id": 1, "max_rate": 200}], "above the port's 100"),
        (100, [{"id": 1, "min_rate": 20, "max_rate": 10}], "min_rate is above max_rate"),
        (100, [{"id": 1, "min_rate": 60}, {"id": 2, "min_rate": 60}], "add up to 120"),
        (100, [{"id": 1}, {"id": 1}], "listed twice"),
        (100, [{"id": 61440}], "ids run from"),
        (100, [{"id": 1, "priority": 8}], "priority runs from"),
    ],
)
def test_what_ovs_would_silently_change_is_refused(max_rate, queues, cause):
    with pytest.raises(ValueError, match=cause):
        wanted_qos(max_rate, queues, None, "3.1.0")
