import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import MAX_RATE, MBIT
from ansible_collections.larkpool.htcondor.plugins.module_utils.wan_queues import MIN_RATE, Queue

from larkpool.switch.lending import turns


@pytest.mark.parametrize("packet", [1514, 9014, 70_000])
@pytest.mark.parametrize("link", [MBIT, 24 * MBIT, 10_000 * MBIT, MAX_RATE])
def test_turns_follow_the_guarantees_and_hold_a_packet(link, packet):
    queues = [Queue("q", number, rate, link) for number, rate in enumerate((link * 6 // 10, link // 5, MIN_RATE))]
    large, small, least = turns(queues, link, packet).values()
    assert large / small == pytest.approx(3, rel=0.01)
    assert least == packet
    assert large < 2**31
