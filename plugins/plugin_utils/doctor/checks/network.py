"""The connections that the plan needs, the address that the host gives out, and its brokers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import sinful
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.pool import AD_TYPES, TROUBLES
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.sockets import NO_NAME, REFUSED, SILENT, UNTRIED
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Case
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import FAULT, WARNING, Finding
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.wording import listed

ADDRESS_KNOBS = (
    "NETWORK_INTERFACE",
    "TCP_FORWARDING_HOST",
    "SHARED_PORT_PORT",
    "SHARED_PORT_DAEMON_AD_FILE",
    "ENABLE_IPV4",
    "ENABLE_IPV6",
)
_MOVING_KNOBS = {
    *ADDRESS_KNOBS,
    *("USE_SHARED_PORT", "SHARED_PORT_ARGS", "COLLECTOR_PORT", "IN_LOWPORT", "IN_HIGHPORT"),
    *("BIND_ALL_INTERFACES", "PRIVATE_NETWORK_INTERFACE"),
}
_OPEN = "open that port in the firewalls on the way, or describe them in pool_zones"
_MEANINGS = {
    SILENT: ("get no answer: a firewall drops them, or the other host is down", _OPEN),
    REFUSED: ("are refused: a firewall rejects them, or HTCondor doesn't listen there", _OPEN),
    NO_NAME: ("can't begin, as the name doesn't resolve here", "mend DNS, or give that host a pool_address"),
}


def check_paths(case: Case, connections: dict[str, str], collectors: dict[str, Any]) -> Iterator[Finding]:
    asked = case.brief["questions"]
    failed = {name: (asked["targets"][name][1], fault) for name, fault in connections.items()}
    failed |= {
        name: (asked["collectors"][name]["port"], it["closed"]) for name, it in collectors.items() if "closed" in it
    }
    alike: dict[tuple[int, str], list[str]] = {}
    for name, how in sorted(failed.items()):
        if not (case.is_down(name) or (how[1] == REFUSED and _listens_elsewhere(case, name))):
            alike.setdefault((0, UNTRIED) if how[1] == UNTRIED else how, []).append(name)
    if untried := alike.pop((0, UNTRIED), None):
        cause = f"{len(untried):,} of its {len(asked['targets']):,} connections were not tried: to {listed(untried)}"
        remedy = "raise the timeout or use --limit; a host without a shared port must also be in the collector"
        yield Finding("network.untried", cause, remedy, WARNING)
    for (port, fault), names in alike.items():
        meaning, remedy = _MEANINGS.get(fault, (f"fail with '{fault}'", f"mend the route, or {_OPEN}"))
        where = f"TCP port {port}" if port else "the port range"
        yield Finding("network.blocked", f"connections to {where} of {listed(names)} {meaning}", remedy)


def _listens_elsewhere(case: Case, name: str) -> bool:
    """Whether another finding explains why a host is not at its planned port."""
    other = case.ward.case(name)
    waiting = other.seen.get("service", {}).get("restart_for", ()) if other else ()
    moving = any(knob.rpartition(".")[2] in _MOVING_KNOBS for knob in waiting)
    return moving or case.ails("network.address", "config.files", on=name)


def check_address(case: Case, service: dict[str, Any], address: dict[str, Any], collectors: Any) -> Iterator[Finding]:
    if not service["running"] or {*service["restart_for"]} & {*ADDRESS_KNOBS, "USE_SHARED_PORT"}:
        return
    faults = {
        name: _wrong(case, text) for name, text in address["own"].items() if text and service["daemons"].get(name)
    }
    for daemon, kind in AD_TYPES.items():
        for manager in collectors if service["daemons"].get(daemon) else ():
            # A pilot's or a CE's daemons may share the machine, so one right ad is enough.
            found = [_wrong(case, ad.get("MyAddress", "")) for ad in case.ads(manager) or () if ad["MyType"] == kind]
            if found and all(found):
                faults[daemon] = found[0]
    stray = [each for each in case.seen.get("rivals", ()) if each["knob"].rpartition(".")[2] in ADDRESS_KNOBS]
    for fault in dict.fromkeys(filter(None, faults.values())):
        names = [daemon.lower() for daemon, its in faults.items() if its == fault]
        cause, remedy = f"{'HTCondor' if 'master' in names else f'its {listed(names)}'} advertises {fault}", ""
        if stray:
            cause, remedy = f"{cause}, and {stray[-1]['file']} sets {stray[-1]['knob']}", "take that out, and "
        elif case.ails("config.files"):
            continue
        yield Finding("network.address", cause, f"{remedy}restart HTCondor when the host is idle")


def _wrong(case: Case, text: str) -> str:
    try:
        found = sinful.parse(text)
    except ValueError as error:
        return f"something that is no address ({error})"
    addresses, port = case.brief["addresses"], case.brief["port"]
    if not found.port:
        return "port 0, as a daemon does that can't read the shared port's address file"
    if addresses and found.host not in addresses:
        return f"{found.host}, not {' or '.join(addresses)}"
    return f"port {found.port}, not {port}" if port and found.port != port else ""


def check_brokers(case: Case, settings: dict[str, str], address: dict[str, Any], collectors: Any) -> Iterator[Finding]:
    wanted = len(settings["CCB_ADDRESS"].replace(",", " ").split())
    if not wanted or not address["own"] or case.is_down() or "CCB_ADDRESS" in case.seen["service"]["restart_for"]:
        return
    working = len(sinful.parse(address["own"]["MASTER"]).ccb) - len(address["lost"])
    # A broker is a collector, and takes the same token and rights.
    troubled = any(answer.keys() & TROUBLES for answer in collectors.values())
    if working >= wanted or troubled or case.brief["is_manager"]:
        return
    if any(
        case.ails("service.daemons", "resources.files", "resources.ports", on=name) for name in (case.name, *collectors)
    ):
        return
    if address["lost"]:
        cause = f"it is not registered with the broker at {listed(address['lost'])} (CCB)"
        remedy = (
            "it tries again within CCB_RECONNECT_TIME, a minute; if this returns, see SharedPortLog, and set"
            " CCB_HEARTBEAT_INTERVAL below the time in which the NAT or firewall forgets a connection"
        )
    else:
        cause = f"its address names {working} of its {wanted} broker(s) (CCB), as one was down when HTCondor started"
        remedy = "the daemons notice it within 10 minutes, or at once if you restart HTCondor; see SharedPortLog"
    cause += ", so no job can start here" * (not working)
    yield Finding("network.ccb", cause, remedy, WARNING if working else FAULT)
