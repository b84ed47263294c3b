"""The switch on the WAN link: Open vSwitch, which Larkpool sets up, or hardware, which it only programs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import SWITCH
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import hardware_switch, wan
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import SDN_SWITCHES, Host, Part, Problem, Site

GROUPS = (SDN_SWITCHES,)

_DEVICE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,14}")


def check(site: Site) -> Iterator[Problem]:
    if site.sdn_switches and not site.sdn_controllers:
        remedy = "Put a host in it. It may be in other groups too."
        yield Problem("group sdn_controllers", "has no host that is enabled, so no traffic would get a queue", remedy)


def plan(host: Host, site: Site) -> Part | None:
    hardware = host["sdn_switch_type"] == "hardware"
    if not host["sdn_switch_enabled"]:
        return None if hardware else Part(params={"enabled": False})
    link = wan.link(host)
    if hardware:
        return Part(problems=[*link.problems, *hardware_switch.problems(host, site)])
    return Part(
        params={
            "enabled": True,
            "packages": wan.ovs_packages(host),
            "enrolment": wan.enrolment(host, site, SWITCH.name),
            "settings": {
                "datapath": wan.datapath(host),
                "wan_port": host["sdn_switch_wan_port"],
                "site_ports": host["sdn_switch_site_ports"],
                "rate": link.rate,
                "queues": [queue._asdict() for queue in link.queues],
                "controllers": site.once(wan.controllers, site),
            },
        },
        problems=[*link.problems, *_problems(host, link)],
    )


def _problems(host: Host, link: wan.Link) -> Iterator[Problem]:
    if not link.rate and not any(problem.variable == "sdn_switch_wan_rate" for problem in link.problems):
        yield Problem("sdn_switch_wan_rate", "is required", "Give the rate that the WAN link really carries.")
    seen: set[str] = set()
    for option in ("sdn_switch_wan_port", "sdn_switch_site_ports"):
        ports = [host[option]] if isinstance(host[option], str) else host[option]
        if not ports:
            yield Problem(option, "is required", "Name network interfaces of this host that have no address.")
        for port in ports or ():
            if port in seen or not _DEVICE.fullmatch(port):
                yield Problem(option, f"{port!r:.40} is listed twice, or is no interface's name", "Correct it.")
            seen.add(port)
    for option in hardware_switch.OPTIONS:
        if option in host.given:
            yield Problem(option, "is for a hardware switch", "Remove it, or set sdn_switch_type to hardware.")
