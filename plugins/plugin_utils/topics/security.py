"""Who may do what. Every right goes to an authenticated identity, and none to an address."""

from __future__ import annotations

from collections.abc import Iterable

from ansible_collections.larkpool.htcondor.plugins.module_utils.idtokens import KEY_DIR, POOL_KEY, TOKEN_DIR, USER_KEY
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.host_tokens import (
    EXECUTE,
    GUEST,
    IDENTITY,
    MIXED,
    SUBMIT,
    parse_lifetime,
    scope,
)
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import place

FILE = "20-larkpool-security.conf"

MIN_KEY_LENGTH = 32
MIN_LIFETIME = 3600

_LOCAL = "condor@$(UID_DOMAIN) root@$(UID_DOMAIN)"

# A host's ads must bear its name. A submitter's ad is named after the user, and bears it as the schedd's.
_OWN_ADS = " ".join(
    f"""
    substr({IDENTITY}[1], 0, 1) != "_" || (
        TARGET.Machine == {IDENTITY}[0]
        && (TARGET.Name == TARGET.Machine
            || substr(TARGET.Name, -1 - size(TARGET.Machine)) == strcat("@", TARGET.Machine)
            || TARGET.MyType == "Submitter" && !member({IDENTITY}[1], {{"{EXECUTE}", "{GUEST}"}})
                && regexp("@", TARGET.Name) && splitSlotName(TARGET.ScheddName)[1] == TARGET.Machine)
    ) || $(LARKPOOL_SHARED_NAMES:false)""".split()
)
# An expression could read as the host's own name now, and as another's when it is matched.
_PLAIN_NAMES = " && ".join(rf'regexp("^\"[^\"]*\"$", unparse({name}))' for name in ("Name", "Machine"))
_HONEST_ADS = f'({_OWN_ADS}) && (substr({IDENTITY}[1], 0, 1) != "_" || countMatches({_PLAIN_NAMES}, {{TARGET}}) == 1)'


def check(site: Site) -> Iterable[Problem]:
    yield from site.disagreement("pool_signing_key", site.central_managers)
    managers_keys = {host["pool_signing_key"] for host in site.central_managers}
    managers_keys |= {host["pool_user_signing_key"] for host in site.central_managers if host.is_access_point}
    pool_key = site.central_managers[0]["pool_signing_key"] if site.central_managers else None
    for host in site.hosts.values():
        if host["pool_signing_key"] not in (None, pool_key) and not host.is_central_manager:
            remedy = "Set it for the central managers too, with one value."
            yield Problem("pool_signing_key", "is not the central managers' key", remedy, (host.name,))
        key = host["pool_user_signing_key"]
        if key and host.is_access_point and (key == pool_key or (key in managers_keys and not host.is_central_manager)):
            message = "is a key that a central manager trusts, so this access point could administer the pool"
            yield Problem("pool_user_signing_key", message, "Give it a key of its own.", (host.name,))


def plan(host: Host, site: Site) -> Part:
    part = Part(problems=list(_weak_keys(host)))
    part.fixed = {
        "TRUST_DOMAIN": host["pool_name"],
        "SEC_PASSWORD_DIRECTORY": str(KEY_DIR),
        "SEC_TOKEN_POOL_SIGNING_KEY_FILE": str(KEY_DIR / POOL_KEY),
        "SEC_TOKEN_SYSTEM_DIRECTORY": str(TOKEN_DIR),
        **{f"SEC_DEFAULT_{feature}": "REQUIRED" for feature in ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY")},
    }
    part.knobs = {
        "SEC_DEFAULT_AUTHENTICATION_METHODS": "FS, IDTOKENS",
        # Anyone may look, with or without a token. Those who have an identity still show it.
        **{
            f"SEC_{level}_{feature}": "REQUIRED"
            for level in ("READ", "CLIENT")
            for feature in ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY")
        },
        **{
            f"SEC_{level}_AUTHENTICATION_METHODS": "$(SEC_DEFAULT_AUTHENTICATION_METHODS), ANONYMOUS"
            for level in ("READ", "CLIENT")
        },
        # condor_token_fetch would turn any token into one without limits, so it never signs with the pool's key.
        "SEC_TOKEN_ISSUER_KEY": USER_KEY,
        "SEC_TOKEN_FETCH_ALLOWED_SIGNING_KEYS": USER_KEY,
        "ALLOW_READ": "*",
        "ALLOW_WRITE": "*@$(UID_DOMAIN)" if host.is_access_point else _LOCAL,
        **{f"ALLOW_{level}": _LOCAL for level in ("ADMINISTRATOR", "DAEMON", "NEGOTIATOR")},
    }
    if host.is_access_point:
        # HTCondor admits a match's session from the startd's address only, and a starter may have the job's.
        part.append["ALLOW_WRITE"] = ["execute-side@matchsession"]
    if host.is_central_manager:
        _admit_hosts(part)
    else:
        # Only a token proves the server too, so a host can't be lured to a false collector.
        part.knobs |= {
            f"{daemon}.SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS" for daemon in ("MASTER", "STARTD", "SCHEDD")
        }
    part.params = {
        "keys": [key for key, held in ((POOL_KEY, host.is_central_manager), (USER_KEY, host.is_access_point)) if held],
        "claims": None if host.is_central_manager else _claims(host),
        "issuers": [manager.name for manager in site.central_managers if manager is not host],
        "witnesses": _witnesses(site) if host.is_central_manager else [],
        "issuer": host["pool_name"],
        "lifetime": _lifetime(host, part.problems),
        "addresses": [*place(host, site).addresses],
        "first_manager": site.central_managers[:1] == [host],
    }
    if host.is_central_manager and len(site.central_managers) > 1:
        # A daemon that has the pool's key and no token signs itself one, under one of these names.
        peers = ["condor_pool@$(TRUST_DOMAIN)", "condor@password"]
        part.append |= {f"ALLOW_{level}": peers for level in ("DAEMON", "NEGOTIATOR")}
    return part


def _admit_hosts(part: Part) -> None:
    for ad, domains in {"MASTER": (EXECUTE, SUBMIT), "STARTD": (EXECUTE,), "SCHEDD": (SUBMIT,)}.items():
        part.knobs[f"ALLOW_ADVERTISE_{ad}"] = "$(ALLOW_DAEMON)"
        part.append[f"ALLOW_ADVERTISE_{ad}"] = [f"*@{domain}" for domain in (*domains, MIXED)]
    part.knobs["COLLECTOR_REQUIREMENTS"] = True
    part.require["COLLECTOR_REQUIREMENTS"] = _HONEST_ADS


def _claims(host: Host) -> dict[str, str]:
    daemons = ["MASTER"] + ["SCHEDD"] * host.is_access_point + ["STARTD"] * host.is_execute_point
    domain = EXECUTE if not host.is_access_point else MIXED if host.is_execute_point else SUBMIT
    return {"iss": host["pool_name"], "domain": domain, "scope": scope(*daemons), "host": host.name}


def _witnesses(site: Site) -> list[str]:
    """The other hosts that keep a copy of the revocations."""
    return [host.name for host in site.access_points if not host.is_central_manager]


def _lifetime(host: Host, problems: list[Problem]) -> int:
    try:
        return parse_lifetime(host["pool_token_lifetime"], MIN_LIFETIME)
    except ValueError as error:
        problems.append(Problem.of_error("pool_token_lifetime", error))
        return 0


def _weak_keys(host: Host) -> Iterable[Problem]:
    for option in ("pool_signing_key", "pool_user_signing_key"):
        if host[option] and len(host[option]) < MIN_KEY_LENGTH:
            message = f"has fewer than {MIN_KEY_LENGTH} characters, and any token lets its holder guess at it offline"
            yield Problem(option, message, "Make one with `openssl rand -base64 48`.")
