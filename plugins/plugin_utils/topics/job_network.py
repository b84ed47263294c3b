"""A network for each job: the shim and the Bandwidth resource on execute points, request rules on access points."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ansible_collections.larkpool.htcondor.plugins.module_utils.accounting import PROJECT_ATTRIBUTE
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT
from ansible_collections.larkpool.htcondor.plugins.module_utils.node_bandwidth import BANDWIDTH_MACRO
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import MAX_RATE, MBIT, parse_rate
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import bandwidth_requests, job_addresses, job_space, wan
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.job_space import is_shaped, node_number
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import place

FILE = "50-larkpool-job-network.conf"

_SCRIPTS = f"{AGENT.environment}/src/larkpool/agent"
_MOST_READY = 256
_MOST_LOOPBACK_PORTS = 32
# 23.9 opens its output transfer's socket as the job's user. A port that only root can bind shows it to be the
# starter's all the same, so that it passes a rule that blocks the job.
_STARTER_PORTS = {"STARTER.OUT_LOWPORT": 700, "STARTER.OUT_HIGHPORT": 1023}
_FIXED = {
    "STARTER": f"{_SCRIPTS}/shim.py",
    # A container made by dockerd would not be in the job's namespace.
    "DOCKER": None,
    "STARTD_CRON_LARKPOOL_NETWORK_EXECUTABLE": f"{_SCRIPTS}/health.py",
    "STARTD_CRON_LARKPOOL_NETWORK_MODE": "WaitForExit",
    "STARTD_CRON_LARKPOOL_NETWORK_PERIOD": 1,
    "STARTD_CRON_LARKPOOL_NETWORK_RECONFIG": False,
    # This job never runs. A starter copies NAMEUsage into the job's ad for each metric that any cron job declares.
    "STARTD_CRON_LARKPOOL_BYTES_EXECUTABLE": "/bin/true",
    "STARTD_CRON_LARKPOOL_BYTES_MODE": "OnDemand",
    "STARTD_CRON_LARKPOOL_BYTES_METRICS": "PEAK:NetworkIn PEAK:NetworkOut",
}


def plan(host: Host, site: Site) -> Part | None:
    if not site.once(job_space.shaped, site) or not (host.is_access_point or is_shaped(host)):
        return None
    problems: list[Problem] = []
    most = _rate(host, "job_network_max_request", problems) or site.once(_largest_bandwidth, site)
    part = site.once(bandwidth_requests.for_access_point, most // MBIT) if host.is_access_point else Part()
    if not is_shaped(host):
        return replace(part, problems=problems)

    bandwidth = _rate(host, "job_network_bandwidth", problems)
    resource = {"MACHINE_RESOURCE_Bandwidth": bandwidth // MBIT or f"$({BANDWIDTH_MACRO})"}
    params = _params(host, site, bandwidth, problems)
    problems += site.once(_port_range_problems, host["pool_config"])
    return Part(
        knobs=dict(_STARTER_PORTS),
        fixed={**part.fixed, **resource, **_FIXED},
        require={"START": bandwidth_requests.start_clause(most // MBIT)},
        append={
            **part.append,
            "STARTD_CRON_JOBLIST": ["LARKPOOL_NETWORK", "LARKPOOL_BYTES"],
            "STARTD_JOB_ATTRS": ["RequestBandwidth", "User", PROJECT_ATTRIBUTE],
        },
        params=params,
        problems=problems,
    )


def check(site: Site) -> Iterator[Problem]:
    shaped = site.once(job_space.shaped, site)
    if shaped:
        yield from job_addresses.conflicts(shaped, site)
    owners: dict[int, str] = {}
    for host in shaped:
        if (owner := owners.setdefault(node_number(host), host.name)) != host.name and host[
            "job_network_mode"
        ] == "bridged":
            yield Problem("job_network_mode", f"gives jobs the MACs of those on {owner}", "Rename one.", (host.name,))


def _params(host: Host, site: Site, bandwidth: int, problems: list[Problem]) -> dict[str, object]:
    found = job_addresses.of(host, site)
    problems += found.problems
    ready, ports = host["job_network_ready_namespaces"], sorted(set(host["job_network_loopback_ports"] or ()))
    if ready is not None and not 1 <= ready <= _MOST_READY:
        problems.append(Problem("job_network_ready_namespaces", f"is {ready}", f"Choose from 1 to {_MOST_READY}."))
    if len(ports) > _MOST_LOOPBACK_PORTS or not all(0 < port < 65535 for port in ports):
        remedy = f"List up to {_MOST_LOOPBACK_PORTS} ports, from 1 to 65534."
        problems.append(Problem("job_network_loopback_ports", "is not a short list of ports", remedy))
    if not place(host, site).port:
        message = "is off, and a starter in a job's network can be reached only through the shared port"
        problems.append(Problem("pool_shared_port", message, "Turn it on, or job_network_enabled off."))
    bridged = host["job_network_mode"] == "bridged"
    return {
        "enabled": True,
        "wheelhouse": host["job_network_wheelhouse"] or "",
        "packages": wan.ovs_packages(host, ["conntrack"], ["conntrack-tools"]),
        "agent": {
            "layout": {
                "mode": host["job_network_mode"],
                "datapath": host["job_network_datapath"],
                "subnets": found.subnets,
                "addresses": [str(each) for each in found.ranges] if bridged else [],
                "dhcp": found.dhcp,
                "node": node_number(host),
            },
            "interface": host["job_network_interface"],
            "own_addresses": place(host, site).addresses,
            "bandwidth": bandwidth,
            "floor": _rate(host, "job_network_floor", problems),
            "ready": ready,
            "loopback_ports": ports,
            "condor_port": place(host, site).port,
        },
    }


def _port_range_problems(knobs: Mapping[str, object] | None) -> list[Problem]:
    given = {str(name).upper() for name in knobs or ()}
    if given.isdisjoint(("LOWPORT", "OUT_LOWPORT")) or given.issuperset(_STARTER_PORTS):
        return []
    message = "limits HTCondor's source ports, and with job networking a starter's are 700 to 1023, or NAT's"
    remedy = f"See that firewalls let those pass, and confirm it by setting {' and '.join(_STARTER_PORTS)} too."
    return [Problem("pool_config", message, remedy)]


def _largest_bandwidth(site: Site) -> int:
    return max(_rate(host, "job_network_bandwidth", []) or MAX_RATE for host in site.once(job_space.shaped, site))


def _rate(host: Host, option: str, problems: list[Problem]) -> int:
    """In bit/s, or 0 where the option is unset or wrong."""
    if host[option] is None:
        return 0
    try:
        rate = parse_rate(host[option])
    except ValueError as error:
        problems.append(Problem.of_error(option, error))
        return 0
    if not rate or rate % MBIT:
        problems.append(Problem(option, f"is {host[option]}", "Give a whole number of Mbit/s, 1 or more."))
        return 0
    return rate
