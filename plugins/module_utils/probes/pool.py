"""What the collectors and brokers make of this host.

A collector forks for a query of a large table, and drops such queries when some fifty wait. So only a manager makes
one, for all hosts. It answers in its own process about a small table, or for under ten ads with named attributes.
"""

from __future__ import annotations

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import sinful
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_guard import read_line
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import classad_string
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.sockets import knock
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.survey import Survey

AD_TYPES = {"MASTER": "DaemonMaster", "STARTD": "Machine", "SCHEDD": "Scheduler", "NEGOTIATOR": "Negotiator"}
TROUBLES = {"closed", "silent", "refused", "denied"}
"""The keys of a collector's answer that say why it is of no use to this host."""
_ATTRIBUTES = "MyType,Machine,MyAddress,MyCurrentTime,LastHeardFrom,MonitorSelfTime,MonitorSelfAge"
_ONE_SLOT = "DynamicSlot =!= true && (SlotID ?: 1) == 1"
# A broker of 25.12 or later would relay for a tool that has a broker too, and older daemons ignore that.
_CALLED_DIRECTLY = {"USE_SHARED_PORT": "false", "CCB_ADDRESS": "", "TCP_FORWARDING_HOST": ""}
_VERSION = re.compile(r"^(Remote|Local) +Version: +\$CondorVersion: ([\d.]+)", re.M)


def collectors(survey: Survey) -> dict[str, Any]:
    """By central manager."""
    asked = survey.questions["collectors"]
    with ThreadPoolExecutor() as threads:
        return dict(zip(asked, threads.map(lambda name: _collector(survey, name, **asked[name]), asked)))


def _collector(survey: Survey, name: str, address: str, port: int, sock: str) -> dict[str, Any]:
    if fault := knock(address, port):
        return {"closed": fault}
    main, child = sinful.Sinful(address, port), sinful.Sinful(address, port, sock=sock)
    # A worker on a detour has a child in the plan, and reports to the main collector.
    in_use = child if child.bare() in survey.knobs.words("MASTER.COLLECTOR_HOST") else main
    with ThreadPoolExecutor() as threads:
        rights = threads.submit(_rights, survey, in_use)
        try:
            found = _ads(survey, name, main)
        except CondorError as error:
            found = {"silent": _gist(str(error))}
        return {**found, **rights.result()}


def _ads(survey: Survey, manager: str, collector: sinful.Sinful) -> dict[str, Any]:
    """The collector's own ads, and this host's unless the manager's ``listing`` will have them."""

    def query(*options: str) -> list[dict[str, Any]]:
        command = ("condor_status", "-pool", collector.bare(), *options, "-attributes", _ATTRIBUTES, "-json")
        worked, said = survey.tool(*command)
        if not worked:
            raise CondorError(said)
        return json.loads(said.strip() or "[]", strict=False)

    ads = query("-collector")
    if manager not in survey.questions["listers"]:
        own = f"Machine == {classad_string(survey.knobs['FULL_HOSTNAME'])} && {_ONE_SLOT}"
        for daemon in sorted(survey.knobs.daemons & AD_TYPES.keys()):
            # Slots are the default, and -startd would give the daemon's own ad.
            table = () if daemon == "STARTD" else (f"-{daemon.lower()}",)
            ads += query(*table, "-constraint", own, "-limit", "9")
        return {"ads": ads}
    if manager != survey.questions["name"]:
        return {"ads": ads, "joined": True}
    kinds = " || ".join(f'MyType == "{kind}"' for kind in AD_TYPES.values())
    listing: dict[str, list[dict[str, Any]]] = {}
    for ad in query("-any", "-constraint", f"({kinds}) && {_ONE_SLOT}"):
        listing.setdefault(str(ad.get("Machine")).lower(), []).append(ad)
    return {"ads": ads, "joined": True, "listing": listing}


def _rights(survey: Survey, collector: sinful.Sinful) -> dict[str, Any]:
    """In a new session, as the daemons' own outlive a token or a right."""
    if not (levels := survey.questions["rights"]):
        return {}
    worked, said = survey.tool(
        "condor_ping", "-address", str(collector), "-verbose", *levels, SEC_CLIENT_AUTHENTICATION_METHODS="IDTOKENS"
    )
    found: dict[str, Any] = {"versions": {side.lower(): version for side, version in _VERSION.findall(said)}}
    if denied := re.findall(r'^(\w+) failed!\n.*Received "DENIED"', said, re.M):
        return {**found, "denied": denied}
    if re.search("AUTHENTICATE:|security policy is invalid", said):
        return {**found, "refused": True}
    return found if worked else {**found, "silent": _gist(said)}


def address(survey: Survey) -> dict[str, Any]:
    """Where each daemon says that it is, and which of the master's brokers can't have it call back."""
    files = {daemon: Path(survey.knobs.get(f"{daemon}_ADDRESS_FILE", "")) for daemon in AD_TYPES}
    texts = {name: line.partition(" ")[0] for name, path in files.items() if (line := read_line(path, 65536))}
    if not texts.get("MASTER"):
        return {"own": {}, "lost": []}
    own = sinful.parse(texts["MASTER"])

    def is_lost(contact: tuple[sinful.Sinful, int]) -> bool:
        broker = _as_reached(survey, contact[0])
        # Without the name of the private network, the tool has no way but through the broker.
        through = replace(own, ccb=((broker, contact[1]),), private_network="", private_address=None)
        if all(knock(*end) for end in broker.addrs or [(broker.host, broker.port or 0)]):
            return True
        # The tool would note each peer that has an alias in /etc/condor/known_hosts.
        knobs = {**_CALLED_DIRECTLY, "SEC_KNOWN_HOSTS": os.devnull}
        worked, said = survey.tool("condor_ping", "-address", str(through), "READ", **knobs)
        return not worked and "READ failed" not in said

    with ThreadPoolExecutor() as threads:
        lost = [contact[0].host for contact, gone in zip(own.ccb, threads.map(is_lost, own.ccb)) if gone]
    return {"own": texts, "lost": lost}


def _as_reached(survey: Survey, broker: sinful.Sinful) -> sinful.Sinful:
    """As in CCB_ADDRESS. What a manager behind NAT advertises may be out of its neighbours' reach."""
    advertised = {broker.host, broker.alias, *(address for address, _ in broker.addrs)}
    for name, doors in survey.questions["doors"].items():
        end = survey.questions["collectors"].get(name)
        if end and end["port"] == broker.port and advertised & {*doors} and end["address"] not in advertised:
            return sinful.Sinful(end["address"], end["port"], sock=broker.sock)
    return broker


def _gist(said: str) -> str:
    return " ".join(said.partition("Extra Info:")[0].split())[:200]
