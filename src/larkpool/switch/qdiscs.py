"""The kernel's side of the WAN queues: a short leaf in each and, in userspace, the way that leads a frame there."""

import json
from collections.abc import Mapping, Sequence

from ansible_collections.larkpool.htcondor.plugins.module_utils.wan_queues import CONTROL, FIXED_NUMBERS, Queue

from larkpool.shared import datapath, nftables
from larkpool.shared.system import NetworkError, batch, run

_TABLE = "netdev larkpool_wan"
_BACKLOG_SECONDS = 0.1
_MOST_BACKLOG = 64 << 20
# Room for two offloaded packets is a second of a slow queue. In userspace there are none, and 20 frames do.
_LEAST_BACKLOG, _LEAST_IN_USERSPACE = 140_000, 30_000


def class_of(number: int) -> str:
    return f"1:{number + 1:x}"


def drift(shapers: Sequence[str], queues: Sequence[Queue], diverted: Mapping[str, str]) -> list[str]:
    faults = []
    for shaper in shapers:
        leaves = {qdisc.get("parent") for qdisc in json.loads(run("tc", "-json", "qdisc", "show", "dev", shaper))}
        faults += [f"{shaper} lacks the queue {queue.name}" for queue in queues if class_of(queue.number) not in leaves]
    faults += [
        f"traffic goes round {shaper}" for port, shaper in diverted.items() if not datapath.root(port).diverts(shaper)
    ]
    if diverted and run("nft", "list", "table", *_TABLE.split(), accept=(0, 1)).count("hook egress") != len(diverted):
        faults.append("the rules that pick a queue are missing")
    return faults


def ensure(shapers: Sequence[str], queues: Sequence[Queue], diverted: Mapping[str, str]) -> None:
    """The default leaf holds 1,000 frames, which is seconds of a slow queue and too little for a fast one."""
    least = _LEAST_IN_USERSPACE if diverted else _LEAST_BACKLOG
    places = [
        (f"qdisc replace dev {shaper} parent {class_of(q.number)}", _backlog(q, least))
        for shaper in shapers
        for q in queues
    ]
    try:
        batch(
            "tc",
            [
                f"{place} fq_codel limit {max(size // 1000, 1000)} memory_limit {max(size, 4 << 20)}"
                for place, size in places
            ],
        )
    except NetworkError:
        batch("tc", [f"{place} bfifo limit {size}" for place, size in places])
    nftables.apply([*nftables.without(_TABLE), *_rules(list(diverted), queues)])
    for port, shaper in diverted.items():
        if not (hook := datapath.root(port)).diverts(shaper):
            batch("tc", hook.divert(shaper))


def remove(ports: Sequence[str]) -> None:
    for port in ports:
        run("tc", "qdisc", "delete", "dev", port, "root", accept=(0, 1, 2))
    nftables.apply(nftables.without(_TABLE))


def _backlog(queue: Queue, least: int) -> int:
    return min(max(int(queue.max_rate / 8 * _BACKLOG_SECONDS), least), _MOST_BACKLOG)


def _rules(ports: Sequence[str], queues: Sequence[Queue]) -> list[str]:
    """In userspace set_queue doesn't reach the kernel, so every flow puts the queue in the DSCP, whatever was there."""
    # Not a map, which nft compiles wrongly for IPv6.
    classes = [
        f"{ip} dscp {queue.number} {ip} dscp set 0 meta priority set {class_of(queue.number)} accept"
        for queue in queues
        for ip in nftables.FAMILIES.values()
    ]
    lines = []
    for number, port in enumerate(ports):
        lines += [
            f"table {_TABLE} {{ chain port{number} {{",
            f'type filter hook egress device "{port}" priority filter',
            *classes,
            f"meta priority set {class_of(FIXED_NUMBERS[CONTROL])}",
            "}; }",
        ]
    return lines
