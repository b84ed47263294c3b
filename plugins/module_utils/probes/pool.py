"""What the collectors and brokers make of this host. Each is asked about this host alone."""

from __future__ import annotations

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import sinful
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import classad_string
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.sockets import knock
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.survey import Survey

AD_TYPES = {"MASTER": "DaemonMaster", "STARTD": "Machine", "SCHEDD": "Scheduler", "NEGOTIATOR": "Negotiator"}
TROUBLES = {"closed", "silent", "refused", "denied"}
"""The keys of a collector's answer that say why it is of no use to this host."""
_ATTRIBUTES = "MyType,MyAddress,MyCurrentTime,LastHeardFrom,MonitorSelfTime,MonitorSelfAge"
# A broker of 25.12 or later would relay for a tool that has a broker too, and older daemons ignore that.
_CALLED_DIRECTLY = {"USE_SHARED_PORT": "false", "CCB_ADDRESS": "", "TCP_FORWARDING_HOST": ""}
_VERSION = re.compile(r"^(Remote|Local) +Version: +\$CondorVersion: ([\d.]+)", re.M)


def collectors(survey: Survey) -> dict[str, Any]:
    """By central manager."""
    asked = survey.questions["collectors"]
    with ThreadPoolExecutor() as threads:
        return dict(zip(asked, threads.map(lambda each: _collector(survey, **each), asked.values())))


def _collector(survey: Survey, address: str, port: int, sock: str) -> dict[str, Any]:
    if fault := knock(address, port):
        return {"closed": fault}
    main = sinful.Sinful(address, port)
    with ThreadPoolExecutor() as threads:
        rights = threads.submit(_rights, survey, replace(main, sock=sock))
        return {**_ads(survey, main), **rights.result()}


def _ads(survey: Survey, collector: sinful.Sinful) -> dict[str, Any]:
    machine = classad_string(survey.knobs["FULL_HOSTNAME"])
    wanted = f'Machine == {machine} && DynamicSlot =!= true || MyType == "Collector"'
    query = ("-pool", collector.bare(), "-any", "-constraint", wanted, "-attributes", _ATTRIBUTES, "-json")
    worked, said = survey.tool("condor_status", *query)
    return {"ads": json.loads(said.strip() or "[]", strict=False)} if worked else {"silent": _gist(said)}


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
    texts = {
        name: path.read_text(errors="replace").partition("\n")[0] for name, path in files.items() if path.is_file()
    }
    if not texts.get("MASTER"):
        return {"own": {}, "lost": []}
    own = sinful.parse(texts["MASTER"])

    def is_lost(contact: tuple[sinful.Sinful, int]) -> bool:
        # Without the name of the private network, the tool has no way but through the broker.
        through = replace(own, ccb=(contact,), private_network="", private_address=None)
        broker = contact[0]
        if all(knock(*end) for end in broker.addrs or [(broker.host, broker.port or 0)]):
            return True
        worked, said = survey.tool("condor_ping", "-address", str(through), "READ", **_CALLED_DIRECTLY)
        return not worked and "READ failed" not in said

    with ThreadPoolExecutor() as threads:
        lost = [contact[0].host for contact, gone in zip(own.ccb, threads.map(is_lost, own.ccb)) if gone]
    return {"own": texts, "lost": lost}


def _gist(said: str) -> str:
    return " ".join(said.partition("Extra Info:")[0].split())[:200]
