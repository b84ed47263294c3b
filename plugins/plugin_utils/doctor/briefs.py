"""From the plan, what to ask of each host and what its answers should be. A brief holds no secret."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import transfer_files
from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import Identity
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemon_service import OVS_UNITS
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import (
    AGENT,
    CONTROLLER,
    DAEMONS,
    SWITCH,
    TRANSFERS,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.config import assignments, extends
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.daemons import fingerprints
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.survey import digest
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import collector_tree, paths
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.checks.network import ADDRESS_KNOBS
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.managers import negotiators
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import place
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import Plan

Brief = dict[str, Any]
_SERVER_UNITS = {"gridftp": transfer_files.GRIDFTP_UNIT, "xrootd": transfer_files.XROOTD_UNIT}


def briefs(plan: Plan, chosen: Collection[str]) -> dict[str, Brief]:
    """For those of the chosen hosts on which Larkpool runs something."""
    found = {}
    for name, host in plan.site.everyone.items():
        planned = plan.hosts[name]
        running = [each for each, daemon in DAEMONS.items() if planned.get(daemon.role, {}).get("enabled")]
        if name in chosen and (running or name in plan.site.hosts):
            found[name] = _daemons(planned, plan.site, running)
            if name in plan.site.hosts:
                _add_pool(found[name], host, plan.site, planned, chosen)
    return found


def _daemons(planned: Mapping[str, Any], site: Site, running: list[str]) -> Brief:
    units = [DAEMONS[name].unit for name in running] + [*OVS_UNITS] * bool({AGENT.name, SWITCH.name} & {*running})
    certificates = [str(Identity(name).certificate) for name in running if site.sdn_controllers]
    if TRANSFERS.name in running:
        units += [_SERVER_UNITS[name] for name in planned[TRANSFERS.role]["servers"]["services"]]
        certificates.append(transfer_files.CERTIFICATE)
    return {
        "questions": {"daemons": running, "units": units, "certificates": certificates, "knobs": []},
        "settings": {name: fingerprints(_settings(name, planned)) for name in running},
        "controllers": [host.name for host in site.sdn_controllers],
        "switches": [host.name for host in site.sdn_switches],
    }


def _settings(name: str, planned: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the plan alone decides."""
    own = planned[DAEMONS[name].role]
    if name in (CONTROLLER.name, SWITCH.name):
        return dict(own["settings"])
    if name == TRANSFERS.name:
        return dict(own["watcher"])
    given = {key: own["agent"][key] for key in ("bandwidth", "floor", "ready") if own["agent"][key]}
    fixed = {key: own["agent"][key] for key in ("layout", "loopback_ports")}
    return given | fixed | {"policy": planned["network_policy"]["settings"]}


def _add_pool(brief: Brief, host: Host, site: Site, planned: Mapping[str, Any], chosen: Collection[str]) -> None:
    knobs: dict[str, dict[str, str]] = {}
    for name, text in planned["files"].items():
        for knob, value in site.once(_assignments, text):
            knobs[knob] = {"set": name, "value": value} if value else {**knobs.get(knob, {}), "extended": name}
    claims, at = planned["security"]["claims"], place(host, site)
    rights = [right.removeprefix("condor:/") for right in claims["scope"].split()] if claims else []
    socket = collector_tree.child_of(host, site)
    brief["questions"] |= {
        "knobs": sorted({*knobs, *ADDRESS_KNOBS}),
        "name": host.name,
        "listers": [manager.name for manager in site.central_managers if manager.name in chosen],
        "doors": {manager.name: [*place(manager, site).doors.values()] for manager in site.central_managers},
        "rights": [right for right in rights if right != "READ"],
        "collectors": {
            manager.name: {**found._asdict(), "sock": socket}
            for manager in site.central_managers
            if (found := paths.endpoint(host, manager, site))
        },
        "targets": {
            target.name: list(found)
            for target, found in (*paths.direct_targets(host, site), *_without_shared_port(host, site))
            # The probe of a collector covers the way to it.
            if target.name in chosen and not (target.is_central_manager and found == paths.endpoint(host, target, site))
        },
    }
    overruled = any(str(knob).rpartition(".")[2].upper() in ADDRESS_KNOBS for knob in host["pool_config"] or ())
    addresses = [at.forwarded] if at.forwarded else [] if at.unknown_families else at.addresses
    brief |= {
        "files": {name: site.once(digest, text) for name, text in planned["files"].items()},
        "knobs": knobs,
        "claims": claims,
        "keys": planned["security"]["keys"],
        "addresses": [] if overruled else addresses,
        "port": at.port,
        "is_manager": host.is_central_manager,
        "version": planned["pool"]["package"]["version"],
        "managers": [manager.name for manager in site.central_managers],
        "partners": _partners(host, site, planned),
    }


def _assignments(text: str) -> list[tuple[str, str]]:
    return [(knob, "" if extends(knob, value) else digest(value)) for knob, value in assignments(text)]


def _without_shared_port(host: Host, site: Site) -> Iterator[tuple[Host, paths.Endpoint]]:
    """The workers that an access point calls at ports of their own choosing."""
    for worker in site.execute_points if host.is_access_point else ():
        direct = worker is not host and not place(worker, site).port and worker.name not in paths.registered(site)
        if direct and (found := paths.endpoint(host, worker, site)):
            yield worker, found


def _partners(host: Host, site: Site, planned: Mapping[str, Any]) -> dict[str, list[str]]:
    """By daemon, the hosts of which one runs it, this one among them."""
    found = {}
    if host.is_central_manager:
        found["NEGOTIATOR"] = [manager.name for manager in negotiators(site)]
    if (failover := planned.get("pool_failover", {})).get("enabled"):
        found["SCHEDD"] = sorted([host.name, *failover["peers"]])
    return found
