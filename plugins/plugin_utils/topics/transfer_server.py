"""Transfer servers: what they export, to whom, and the rules that give each transfer its queue."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import accounting
from ansible_collections.larkpool.htcondor.plugins.module_utils.transfer_credentials import is_pem
from ansible_collections.larkpool.htcondor.plugins.module_utils.transfer_files import is_within
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import transfer_rules, wan
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.members import by_user, domain_of
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import TRANSFER_SERVERS, Host, Part, Problem, Site

GROUPS = (TRANSFER_SERVERS,)

_EXPORTS, _MAP = "transfer_server_exports", "transfer_server_grid_map"
_MOST_EXPORTS, _MOST_SUBJECTS = 100, 100_000
# The servers and systemd each give other characters a meaning.
_PATH = re.compile(r"(/[\w.+=-]+){1,32}", re.A)
_SUBJECT = re.compile(r"/[A-Za-z0-9.]+=[ !#-)+-\[\]-~]{0,1000}[^$*+\s\"\\]")
_SYSTEM = (
    "/etc",
    "/proc",
    "/sys",
    "/dev",
    "/run",
    "/root",
    "/boot",
    "/var/run",
    "/var/lib/larkpool",
    "/var/lib/condor",
)
_PACKAGES = {
    "gridftp": (["globus-gridftp-server-progs"], ["globus-gridftp-server-progs"]),
    "xrootd": (["xrootd-server", "xrootd-plugins", "xrootd-server-plugins"], ["xrootd-server"]),
}


def plan(host: Host, site: Site) -> Part:
    if not host["transfer_server_enabled"]:
        return Part(params={"enabled": False})
    problems: list[Problem] = []
    domain = site.once(domain_of, host["pool_uid_domain"], host["pool_name"])
    services = sorted(set(host["transfer_server_services"]))
    if not services:
        problems.append(Problem("transfer_server_services", "is empty", "List gridftp, xrootd or both."))
    grid_map, wrong = site.once(_grid_map, host[_MAP], domain)
    problems += wrong
    exports = _exports(host[_EXPORTS], grid_map, domain, problems)
    paths = [export["path"] for export in exports]
    rules = transfer_rules.read(host, site, domain, paths, problems)
    key = _credential(host, "host_key", "PRIVATE KEY", problems)
    servers = {
        "services": services,
        "exports": exports,
        "grid_map": grid_map,
        "host_certificate": _credential(host, "host_certificate", "CERTIFICATE", problems),
        "host_key_file": "" if is_pem(key) else key,  # Plans are printed.
        "trusted_cas": _credential(host, "trusted_cas", "CERTIFICATE", problems),
        **_ports(host, problems),
    }
    watcher = {
        "domain": domain,
        "controllers": wan.controllers(site),
        "exports": paths,
        "gridftp_port": servers["gridftp_port"],
        "projects": site.once(by_user, host["pool_projects"], domain),
        "rules": rules,
        "slowest_first": transfer_rules.slowest_first(site, rules),
    }
    apt, dnf = ([package for name in services for package in _PACKAGES[name][kind]] for kind in (0, 1))
    params = {
        "enabled": True,
        "interrupt": host["transfer_server_interrupt"],
        "packages": wan.daemon_packages(apt, dnf),
        "enrolment": wan.enrolment(host, site, "transfers"),
        "servers": servers,
        "watcher": watcher,
    }
    return Part(params=params, problems=problems)


def _account(user: object, domain: str) -> str | None:
    try:
        name, _, its_domain = accounting.identity(user if isinstance(user, str) else "", domain).rpartition("@")
    except ValueError:
        return None
    return name if its_domain == domain and name != "root" else None


def _grid_map(given: Mapping[str, Any], domain: str) -> tuple[dict[str, str], list[Problem]]:
    if not given:
        return {}, [Problem(_MAP, "is empty, so nobody could log in", "Map each certificate's subject to an account.")]
    if len(given) > _MOST_SUBJECTS:
        return {}, [Problem(_MAP, f"has more than {_MOST_SUBJECTS:,} subjects", "Remove those that have expired.")]
    found, problems = {}, []
    for typed, user in given.items():
        subject = typed.strip()
        if not (subject.isascii() and subject.isprintable() and _SUBJECT.fullmatch(subject)):
            remedy = "Write it as `openssl x509 -noout -subject -nameopt compat` does, as in /O=Example/CN=Name."
            problems.append(Problem(_MAP, f"{subject!r:.80} is not a subject that both servers can match", remedy))
        elif account := _account(user, domain):
            found[subject] = account
        else:
            message = f"{subject} is mapped to {user!r:.80}"
            problems.append(Problem(_MAP, message, "Name one local account, other than root."))
    return found, problems


def _exports(
    given: Sequence[Mapping[str, Any]], grid_map: Mapping[str, str], domain: str, problems: list[Problem]
) -> list[dict[str, Any]]:
    if not 0 < len(given) <= _MOST_EXPORTS:
        remedy = f"List from 1 to {_MOST_EXPORTS} directories, each as in `- path: /data`."
        problems.append(Problem(_EXPORTS, f"has {len(given)} directories", remedy))
        return []
    exports: list[dict[str, Any]] = []
    accounts = set(grid_map.values())
    for index, export in enumerate(given):
        where, path = f"{_EXPORTS}[{index}]", transfer_rules.tidy(export["path"])
        if not path or not _PATH.fullmatch(path):
            remedy = "Give a full path below /, of letters, digits and . _ + = -, with no `..`."
            problems.append(Problem(f"{where}.path", f"{export['path']!r:.80} can't be exported", remedy))
            continue
        if system := next((each for each in _SYSTEM if _overlap(path, each)), None):
            message = f"{path} would export the system's files in {system}"
            problems.append(Problem(f"{where}.path", message, "Choose a directory that holds only data."))
        if other := next((each["path"] for each in exports if _overlap(path, each["path"])), None):
            problems.append(Problem(f"{where}.path", f"{path} overlaps the export {other}", "Export only one of them."))
        # YAML reads a bare 0755 as a number, and 755 as another.
        mode = export["mode"]
        if mode is not None and not (isinstance(mode, str) and re.fullmatch(r"0?[0-3]?[0-7]{3}", mode)):
            problems.append(Problem(f"{where}.mode", f"is {mode!r:.80}", 'Write it in octal and in quotes, as "1777".'))
            mode = None
        writers = {typed: _account(typed, domain) for typed in export["xrootd_writers"]}
        if writers and not export["writable"]:
            problems.append(Problem(f"{where}.xrootd_writers", f"{path} is read-only", "Set writable to true."))
        for typed in (typed for typed, account in writers.items() if grid_map and account not in accounts):
            remedy = f"Name accounts that are in {_MAP}."
            problems.append(Problem(f"{where}.xrootd_writers", f"no subject is mapped to {typed!r:.80}", remedy))
        named = sorted({account for account in writers.values() if account})
        exports.append({**export, "path": path, "mode": mode and int(mode, 8), "xrootd_writers": named})
    return exports


def _overlap(first: str, second: str) -> bool:
    return is_within(first, second) or is_within(second, first)


def _credential(host: Host, name: str, label: str, problems: list[Problem]) -> str:
    """Errors never show the value, which may be a key."""
    variable = f"transfer_server_{name}"
    value: str = host[variable]
    if not is_pem(value) and _PATH.fullmatch(posixpath.normpath(value)):
        return posixpath.normpath(value)
    if label != "PRIVATE KEY" and "PRIVATE KEY" in value:
        problems.append(Problem(variable, "holds a private key", "Give that in transfer_server_host_key alone."))
    elif not re.search(rf"-----BEGIN (RSA )?{label}-----\s*\n", value) or "ENCRYPTED" in value:
        remedy = "Give its lines as they are, with no passphrase, or a full path on the host."
        problems.append(Problem(variable, f"is neither a {label.lower()} in PEM form nor a path", remedy))
    else:
        return value
    return ""


def _ports(host: Host, problems: list[Problem]) -> dict[str, Any]:
    ports = {name: host[f"transfer_server_{name}"] for name in ("gridftp_port", "xrootd_port")}
    typed = host["transfer_server_data_ports"]
    found = re.fullmatch(r"([0-9]{1,5})\s*[-,:]\s*([0-9]{1,5})", typed)
    first, last = map(int, found.groups()) if found else (0, 0)
    if not 1024 <= first < last <= 65535:
        problems.append(Problem("transfer_server_data_ports", f"is {typed!r:.80}", "Write a range, as 50000-51000."))
    for name, port in ports.items():
        if not 1024 <= port <= 65535:
            problems.append(Problem(f"transfer_server_{name}", f"is {port}", "Choose from 1024 to 65535."))
        elif first <= port <= last or (name == "xrootd_port" and port == ports["gridftp_port"]):
            message = f"{port} is also among GridFTP's other ports"
            problems.append(Problem(f"transfer_server_{name}", message, "Choose a port of its own."))
    return {**ports, "data_ports": [first, last]}
