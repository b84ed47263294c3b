"""Two things about how HTB lends that Open vSwitch has no setting for, and resets whenever it reconfigures.

Queues borrow in turns. The kernel's default turn is 100 ms of a guarantee, which one TCP stream can't fill and sixteen
can, and at most 200 kB, which makes all large guarantees equal. And the link itself has a burst of one frame, so what
it could have lent while a timer was late is lost.
"""

import re
from collections.abc import Sequence

from ansible_collections.larkpool.htcondor.plugins.module_utils import host_network
from ansible_collections.larkpool.htcondor.plugins.module_utils.wan_queues import Queue

from larkpool.shared.system import batch, run
from larkpool.switch.qdiscs import class_of
from larkpool.switch.wiring import BURST_SECONDS

_LINK = "1:fffe"
_HEADER, _OFFLOADED_PACKET = 14, 70_000
_TURN = re.compile(r"^class htb (\S+) .* quantum (\d+) ", re.M)


def turns(queues: Sequence[Queue], link: int, packet: int) -> dict[Queue, int]:
    """In bytes, in proportion to the guarantees. None is shorter than a packet, as HTB can't count that."""
    rate_of_one_packet = min(packet * 8 / BURST_SECONDS, link / 10)
    return {queue: round(packet * max(queue.rate / rate_of_one_packet, 1)) for queue in queues}


def tune(shaper: str, queues: Sequence[Queue], link: int, offloaded: bool) -> None:
    """``tc`` can't change one figure of a class, so the others are given as Open vSwitch has them."""
    frame = host_network.mtu(shaper) + _HEADER
    wanted = turns(queues, link, _OFFLOADED_PACKET if offloaded else frame)
    present = dict(_TURN.findall(run("tc", "-details", "class", "show", "dev", shaper)))
    if all(present.get(class_of(queue.number)) == str(turn) for queue, turn in wanted.items()):
        return

    def change(name: str, rate: int, most: int, turn: int) -> str:
        burst = max(int(most * BURST_SECONDS) // 8, frame)
        figures = f"rate {rate}bit ceil {most}bit burst {burst} cburst {burst} mpu 60 quantum {turn}"
        return f"class change dev {shaper} classid {name} htb {figures}"

    lines = [change(class_of(queue.number), queue.rate, queue.max_rate, turn) for queue, turn in wanted.items()]
    batch("tc", [change(_LINK, link, link, frame), *lines])
