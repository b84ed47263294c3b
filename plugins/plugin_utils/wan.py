"""What the topics of the controller, the switches, the nodes and the transfer servers agree on."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import wan_queues
from ansible_collections.larkpool.htcondor.plugins.module_utils.accounting import PROJECT_NAME
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import parse_rate
from ansible_collections.larkpool.htcondor.plugins.module_utils.wan_queues import (
    CONTROL,
    FIXED_NUMBERS,
    MIN_RATE,
    UNCLASSIFIED,
    Queue,
)
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.addresses import contact
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Problem, Site

NAMED = "sdn_switch_named_queues"
_UNCLASSIFIED_PERCENT, _CONTROL_PERCENT = 4, 1
# The userspace datapath carries a queue's number in a packet's six DSCP bits.
_NUMBERS = {"kernel": 4000, "userspace": 64}


@dataclass
class Link:
    rate: int = 0
    queues: list[Queue] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def controllers(site: Site) -> list[str]:
    """Their addresses or DNS names, in the order in which they are tried."""
    return [contact(host) for host in site.sdn_controllers]


def enrolment(host: Host, site: Site, kind: str) -> dict[str, Any]:
    """For the tasks ``enrol`` of the role ``sdn_controller``."""
    return {"kind": kind, "name": host.name, "issuers": [each.name for each in site.sdn_controllers]}


def daemon_packages(apt: Iterable[str] = (), dnf: Iterable[str] = ()) -> dict[str, Any]:
    """For the module ``os_packages``: these, and what every daemon needs."""
    debian = [*apt, "iproute2", "openssl"]
    return {
        "apt": [*debian, "python3-venv"],
        "dnf": [*dnf, "iproute", "openssl", "python3.11"],
        "by_release": {"ubuntu-22.04": [*debian, "python3.11-venv"]},
    }


def ovs_packages(host: Host, apt: Iterable[str] = (), dnf: Iterable[str] = ()) -> dict[str, Any]:
    ovs = host["job_network_ovs_package"]
    return daemon_packages(
        [ovs or "openvswitch-switch", "nftables", *apt],
        [ovs or "openvswitch3.3", "iproute-tc", "kernel-modules-extra", "nftables", *dnf],
    )


def queue_names(site: Site) -> dict[str, str]:
    """The queues that traffic can be put in, by their names in lower case."""
    named = [queue for host in site.sdn_switches for queue in host[NAMED]]
    projects = next(iter(site.everyone.values()))["pool_projects"] if site.everyone else []
    return {each["name"].lower(): each["name"] for each in (*projects, *named)}


def datapath(host: Host) -> str:
    return host["sdn_switch_datapath"] or host["job_network_datapath"]


def link(host: Host) -> Link:
    """The queues of a switch's WAN link. Projects with no rate of their own divide the rest by their weights."""
    found = Link()

    def rate(value: object, variable: str) -> int | None:
        try:
            return None if value is None else parse_rate(value)
        except ValueError as error:
            found.problems.append(Problem.of_error(variable, error))
            return None

    found.problems += _name_problems(host)
    found.rate = total = rate(host["sdn_switch_wan_rate"], "sdn_switch_wan_rate") or 0
    floor = rate(host["sdn_switch_unclassified_rate"], "sdn_switch_unclassified_rate")
    wanted: dict[str, tuple[int | None, int | None]] = {
        UNCLASSIFIED: (max(total * _UNCLASSIFIED_PERCENT // 100, MIN_RATE) if floor is None else floor, None),
        CONTROL: (max(total * _CONTROL_PERCENT // 100, MIN_RATE), None),
    }
    for option, prefix in (("pool_projects", "wan_"), (NAMED, "")):
        for index, each in enumerate(host[option]):
            least, most = (rate(each[prefix + key], f"{option}[{index}].{prefix}{key}") for key in ("rate", "max_rate"))
            wanted[each["name"]] = least, most
    if found.problems or not total:
        return found
    if len(wanted) > (room := _NUMBERS[datapath(host)]):
        message = f"needs {len(wanted)} queues, and the {datapath(host)} datapath has {room}"
        found.problems.append(Problem("pool_projects", message, "Merge some projects or named queues."))
        return found

    weights = {each["name"]: each["share"] for each in host["pool_projects"] if wanted[each["name"]][0] is None}
    left = max(total - sum(MIN_RATE if least is None else least for least, _ in wanted.values()), 0)
    numbers, all_weights = _numbers(list(wanted), room), sum(weights.values()) or 1
    for name, (least, most) in wanted.items():
        most = total if most is None else most
        if least is None:
            least = min(MIN_RATE + int(left * weights.get(name, 0) / all_weights) // 1000 * 1000, most)
        found.queues.append(Queue(name, numbers[name], least, most))
    remedy = "Change the rates in pool_projects, or sdn_switch_wan_rate."
    found.problems += [Problem("WAN shares", fault, remedy) for fault in wan_queues.faults(found.queues, total)]
    return found


def _name_problems(host: Host) -> Iterable[Problem]:
    taken = set(FIXED_NUMBERS)
    for option in ("pool_projects", NAMED):
        names = [each["name"] for each in host[option]]
        for index, name in enumerate(names):
            if name.lower() in taken or (option == NAMED and not PROJECT_NAME.fullmatch(name)):
                remedy = "Choose a name of its own, of letters, digits and underscores."
                yield Problem(f"{option}[{index}].name", f"{name!r:.80} can't name a WAN queue", remedy)
            if option == NAMED:
                taken.add(name.lower())
        taken.update(name.lower() for name in names)


def _numbers(names: Sequence[str], room: int) -> Mapping[str, int]:
    """From the names, so that adding a project seldom moves another's queue."""
    numbers, taken = dict(FIXED_NUMBERS), set(FIXED_NUMBERS.values())
    for name in sorted(set(names) - set(numbers)):
        number = zlib.crc32(name.lower().encode()) % room
        while number in taken:
            number = (number + 1) % room
        numbers[name] = number
        taken.add(number)
    return numbers
