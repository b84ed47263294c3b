"""``pool_guests``: workers that join with a token alone, and the jobs that they may have."""

from __future__ import annotations

from collections.abc import Iterable

from ansible_collections.larkpool.htcondor.plugins.module_utils.outside_claims import GUESTS_FILE, NO_GUEST
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import outside_jobs
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.host_tokens import GUEST, IDENTITY
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.invitations import WANT_GUEST
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.paths import Endpoint
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import place

FILE = GUESTS_FILE


def check(site: Site) -> Iterable[Problem]:
    return site.disagreement("pool_guests", dict.fromkeys([*site.central_managers, *site.access_points]))


def plan(host: Host, site: Site) -> Part | None:
    if not host["pool_guests"]:
        return None
    part = Part()
    if host.is_central_manager:
        part.append = {f"ALLOW_ADVERTISE_{ad}": [f"*@{GUEST}"] for ad in ("MASTER", "STARTD")}
        # A child collector forwards ads as its own, and the schedds would no longer see whose they are.
        part.require["COLLECTOR_REQUIREMENTS"] = f'{IDENTITY}[1] != "{GUEST}" || "$(LOCALNAME)" == "COLLECTOR"'
        part.params = {"managers": site.once(_front_doors, site)}
    if host.is_access_point:
        outside_jobs.restrict(part, site, NO_GUEST, f"JOB.{WANT_GUEST} =?= true", WANT_GUEST)
    return part


def _front_doors(site: Site) -> list[str]:
    places = [place(manager, site) for manager in site.central_managers]
    own = [next((address for door, address in at.doors.items() if door.kind == "own"), "") for at in places]
    return [str(Endpoint(at.forwarded or address, at.port)) for at, address in zip(places, own, strict=True)]
