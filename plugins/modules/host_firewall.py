#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: host_firewall
short_description: Open a host's planned ports with nftables or firewalld
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Opens the planned ports, keeps SSH and what the rules of others admit, and refuses other new connections.
  - A change is a trial, which the host undoes unless the action plugin confirms it over a new connection.
  - The role C(host_firewall) calls this with the host's plan. Set that role's variables in place of calling it.
attributes:
  check_mode: {description: Reports what would change without changing it., support: full}
  diff_mode: {description: Shows the rules and files that change., support: full}
options:
  state:
    description: With V(absent), only this option is read.
    type: str
    choices: [present, absent]
    default: present
  settings:
    description: The C(host_firewall.settings) part of the host's plan, as C(larkpool plan --json) shows it.
    type: dict
  phase:
    description: Set by the action plugin.
    type: str
    choices: [start, confirm]
    default: start
"""

EXAMPLES = r"""
- name: Remove Larkpool's rules, and leave all others
  larkpool.htcondor.host_firewall:
    state: absent
"""

RETURN = r"""
backend:
  description: V(nftables) or V(firewalld).
  returned: when present
  type: str
open:
  description: The ports that are opened, as in V(9618/tcp).
  returned: when present
  type: list
  elements: str
ssh_ports:
  description: The ports on which SSH was found.
  returned: when present
  type: list
  elements: int
obstacles:
  description: The rules of others that may refuse a planned port.
  returned: when present
  type: list
  elements: str
"""

import json
import os
import shutil
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import firewall_checks as checks
from ansible_collections.larkpool.htcondor.plugins.module_utils import firewall_host as host
from ansible_collections.larkpool.htcondor.plugins.module_utils import firewall_listeners as found
from ansible_collections.larkpool.htcondor.plugins.module_utils import firewall_service as service
from ansible_collections.larkpool.htcondor.plugins.module_utils import firewall_zones as zones
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemon_service import Diff, write
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import DaemonError
from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_openings import FirewallError, run
from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_table import Settings, label, openings


def settings_for(planned: dict[str, Any], listening: list[found.Listener]) -> Settings:
    connection, allowed = found.control_connection(), planned["ssh_sources"]
    if connection and allowed and not found.is_among(connection[0], allowed):
        raise FirewallError(f"Ansible connects from {connection[0]}, which host_firewall_ssh_sources lacks: add it")
    # The trial would pass, as the tunnel is up, and the admin's next handshake would be refused.
    unplanned = not any((each["purpose"], each["protocol"]) == ("extra", "udp") for each in planned["services"])
    if connection and unplanned and (tunnel := found.tunnel_to(connection[0])):
        raise FirewallError(
            f"Ansible connects through the VPN on {tunnel}: list its port in host_firewall_extra_ports, as in 51820/udp"
        )
    earlier = (host.read(host.SETTINGS) or {}).get("services", [])
    kept = found.still_in_use(listening, planned["services"], earlier, planned["sources"])
    return Settings(
        backend=checks.backend(planned["backend"]),
        services=[*planned["services"], *kept, *found.dhcp()],
        ssh_ports=found.ssh_ports(listening),
        ssh_sources=allowed,
    )


def zone_edits(settings: Settings | None, rules: host.Rules, obstacles: list[str]) -> list[zones.ZoneEdit]:
    if not checks.firewalld_state()[0]:
        used = not settings or (host.read(host.SETTINGS) or {}).get("backend") == "firewalld"
        stopped = used and shutil.which(zones.OFFLINE[0])
        return zones.edits(zones.OFFLINE, zones.read(zones.OFFLINE), [], []) if stopped else []
    running, permanent = zones.read(zones.RUNNING), zones.read(zones.PERMANENT)
    opened, wanted = [], []
    if settings:
        default = run("firewall-cmd", "--get-default-zone").strip()
        opened, wanted = zones.in_use(running + permanent, default), openings(settings["services"])
        obstacles += zones.obstacles(running, opened)
        if not zones.uses_iptables():
            chains = next((table.chains for table in rules.tables if table.name == "firewalld"), {})
            zones.check_kernel(running, zones.in_use(running, default), chains)
    return zones.edits(zones.RUNNING, running, opened, wanted) + zones.edits(zones.PERMANENT, permanent, opened, wanted)


def differences(rules: host.Rules, edits: list[zones.ZoneEdit]) -> Diff:
    changes = list(rules.differences())
    for edit in edits:
        where = f"firewalld's {'running' if edit.command == zones.RUNNING else 'permanent'} zone {edit.zone}"
        changes.append((where, host.lines(edit.before), host.lines(edit.after)))
    return [{"before_header": where, "after_header": where, "before": old, "after": new} for where, old, new in changes]


def settings_file(settings: Settings | None) -> dict[str, str | None]:
    return {str(host.SETTINGS): json.dumps(settings, indent=2) + "\n" if settings else None}


def newly_closed(settings: Settings, rules: host.Rules, listening: list[found.Listener]) -> list[str]:
    earlier = host.read(host.SETTINGS) if rules.listing else None
    return [
        f"{each.port} ({each.program or 'the kernel'})"
        for each in listening
        if each.port not in settings["ssh_ports"]
        and not each.program.startswith("condor_")
        and not found.covers(settings["services"], each.port)
        and (not earlier or found.covers(earlier["services"], each.port))
    ]


def present(module: AnsibleModule) -> dict[str, Any]:
    planned, name = module.params["settings"], os.uname().nodename
    if module.check_mode and not all(map(shutil.which, ("nft", "ss"))):
        return {"changed": True, "diff": {"prepared": "load the firewall, once its packages are installed"}}
    listening = found.listeners()
    settings = settings_for(planned, listening)
    rules = host.Rules(settings)
    obstacles = checks.obstacles(rules, settings["services"])
    edits = zone_edits(settings, rules, obstacles)
    warnings = list(obstacles)
    if settings["ssh_sources"] and (settings["backend"] == "firewalld" or rules.left_to_others):
        warnings.append("host_firewall_ssh_sources doesn't bind the host's own firewall, which decides who reaches SSH")
    if rules.script not in ("", rules.found):
        checks.check_loadable(rules)
        if closed := newly_closed(settings, rules, listening):
            warnings.append(
                f"unless other rules admit them, these ports in use are closed to new connections: {', '.join(closed)}."
                " List those that are needed in host_firewall_extra_ports."
            )
    for warning in warnings:
        module.warn(f"{name}: {warning}")
    diff = differences(rules, edits) + write(settings_file(settings), check_mode=True)
    on_trial = bool(diff) or host.TRIAL.exists()
    diff += service.install(module.check_mode)
    result = {
        "changed": on_trial or bool(diff),
        "diff": diff,
        "backend": settings["backend"],
        "open": [label(each) for each in settings["services"]],
        "ssh_ports": settings["ssh_ports"],
        "obstacles": obstacles,
    }
    if result["changed"] and not module.check_mode:
        begin_trial(settings, edits, planned["timeout"])
        result["confirm_within"] = planned["timeout"]
    return result


def begin_trial(settings: Settings, edits: list[zones.ZoneEdit], seconds: int) -> None:
    now = [edit for edit in edits if edit.command == zones.RUNNING]
    with host.locked():
        earlier = host.read(host.TRIAL) or {"listing": host.own_listing(), "firewalld": []}
        trial = {
            "settings": settings,
            "listing": earlier["listing"],
            "firewalld": [command for edit in now for command in edit.commands(undo=True)] + earlier["firewalld"],
            "when_confirmed": [command for edit in edits if edit not in now for command in edit.commands()],
        }
        host.CONFIRMED.unlink(missing_ok=True)
        write({str(host.TRIAL): json.dumps(trial)}, check_mode=False)
        try:
            service.arm(seconds)
            for command in (command for edit in now for command in edit.commands()):
                run(*command)
            host.Rules(settings).apply()
        except FirewallError:
            host.undo()
            raise


def confirm() -> dict[str, Any]:
    with host.locked():
        if trial := host.read(host.TRIAL):
            service.disarm()
            for command in trial["when_confirmed"]:
                run(*command)
            write(settings_file(trial["settings"]), check_mode=False)
            host.TRIAL.rename(host.CONFIRMED)
    if not host.CONFIRMED.exists():
        raise FirewallError(
            "the new firewall rules were undone, as Ansible could not connect through them in time: if it reaches"
            " sshd through a relay or another port, list that in host_firewall_extra_ports"
        )
    service.start()
    return {}


def absent(module: AnsibleModule) -> dict[str, Any]:
    diff = write(settings_file(None), check_mode=True)
    if shutil.which("nft"):
        rules = host.Rules(None)
        edits = zone_edits(None, rules, [])
        diff += differences(rules, edits)
    if diff and not module.check_mode:
        with host.locked():
            host.TRIAL.unlink(missing_ok=True)
            write(settings_file(None), check_mode=False)
            if shutil.which("nft"):
                rules.apply()
                for command in (command for edit in edits for command in edit.commands()):
                    run(*command)
    diff += service.remove(module.check_mode)
    return {"changed": bool(diff), "diff": diff}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "settings": {"type": "dict"},
            "phase": {"type": "str", "choices": ["start", "confirm"], "default": "start"},
        },
        required_if=[("state", "present", ["settings"])],
        supports_check_mode=True,
    )
    os.umask(0o022)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    try:
        if module.params["phase"] == "confirm":
            result = confirm()
        else:
            result = present(module) if module.params["state"] == "present" else absent(module)
    except (FirewallError, DaemonError, OSError) as error:
        module.fail_json(msg=str(error), refused=True)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
