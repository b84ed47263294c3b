"""Child collectors, brokers, and how hosts get by when one of several collectors is dead."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import quote

from ansible_collections.larkpool.htcondor.plugins.module_utils.extra_collectors import (
    REPORTING,
    SOCKETS,
    collector_knobs,
)
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import collector_tree
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.managers import endpoints
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site

FILE = "13-larkpool-collectors.conf"

# HTCondor tries to connect for 10 s at least.
_IMPATIENT = {"QUERY_TIMEOUT": 10, "CCB_TIMEOUT": 20, "DEAD_COLLECTOR_MAX_AVOIDANCE_TIME": 60}
_OWN_FIRST = {
    # A collector stands still while it sends its own ad to one that is dead, or that is sending too.
    "COLLECTOR.COLLECTOR_HOST": "$(LARKPOOL_OWN_COLLECTOR)",
    # For all but HAD itself, this only means to ask collectors in order, and a manager lists its own first.
    **{f"{asker}.HAD_USE_PRIMARY": True for asker in ("NEGOTIATOR", "TOOL")},
    **{f"{patient}.QUERY_TIMEOUT": 60 for patient in ("COLLECTOR", "NEGOTIATOR")},
}


def check(site: Site) -> Iterator[Problem]:
    for option in (collector_tree.CHILDREN, collector_tree.BROKERS):
        concerned = [*site.central_managers, *(host for host in site.hosts.values() if host[option] is not None)]
        yield from site.disagreement(option, {host.name: host for host in concerned}.values())
        for host in site.central_managers:
            if not 0 <= (host[option] or 0) <= collector_tree.LIMIT:
                remedy = f"Choose from 0 to {collector_tree.LIMIT}, or unset it."
                yield Problem(option, f"is {host[option]}", remedy, (host.name,))


def plan(host: Host, site: Site) -> Part:
    # What tells a manager that no host is left on a collector which it should give up.
    part = Part(append={"MASTER_ATTRS": ["LarkpoolHost", "LarkpoolCollectors"]})
    part.fixed = {"LarkpoolHost": f'"{_tag(host)}"', "LarkpoolCollectors": '"$(COLLECTOR_HOST) $(CCB_ADDRESS)"'}
    if len(site.central_managers) > 1:
        part.knobs |= _IMPATIENT
    if host.is_central_manager:
        _manager(part, host, site)
    elif child := collector_tree.child_of(host, site):
        managers = endpoints(host, site.central_managers, site).values()
        part.knobs |= {knob: [f"{manager}?sock={child}" for manager in managers] for knob in REPORTING}
        part.params = {"child": child}
    return part


def _manager(part: Part, host: Host, site: Site) -> None:
    own = str(endpoints(host, [host], site).get(host.name, ""))
    children, brokers = collector_tree.children(site), collector_tree.brokers(site)
    part.params = {"children": children, "brokers": brokers, "pool_hosts": site.once(_tags, site)}
    part.knobs["LARKPOOL_OWN_COLLECTOR"] = own
    if sockets := [*children, *brokers]:
        part.fixed[SOCKETS] = sockets
        part.append["DAEMON_LIST"] = [socket.upper() for socket in sockets]
        part.knobs |= {knob: value for socket in sockets for knob, value in collector_knobs(socket).items()}
    if len(site.central_managers) > 1:
        part.knobs |= _OWN_FIRST


def _tag(host: Host) -> str:
    """The inventory's name, in letters that mean nothing to a knob or a ClassAd."""
    return quote(host.name)


def _tags(site: Site) -> list[str]:
    return [*map(_tag, site.hosts.values())]
