"""Runs doctor in this process. The plan and the checks are loaded once, before Ansible forks for each host."""

from collections.abc import Sequence
from typing import Any

from ansible.errors import AnsibleError
from ansible.vars.hostvars import HostVars

from larkpool.inventory import InventoryError, opened
from larkpool.tasks import load_play, run_play


def examine(options: Sequence[Any], limit: str | None, forks: int, timeout: int) -> dict[str, Any]:
    """The report. The options are those of ``opened``."""
    try:
        with opened(*options) as (inventory, variables, loader):
            try:
                return _examine(inventory, variables, loader, limit, forks, timeout)
            finally:
                loader.cleanup_all_tmp_files()
    except InventoryError as error:
        from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import Finding, report
        from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Problem

        return report((Finding.of_problem(Problem(*fault)) for fault in error.args), 0)


def _examine(
    inventory: Any, variables: Any, loader: Any, limit: str | None, forks: int, timeout: int
) -> dict[str, Any]:
    # The collection can be imported only once the inventory is open.
    from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import report
    from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.visit import Visit
    from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import SITE_GROUPS
    from ansible_collections.larkpool.htcondor.plugins.plugin_utils.run import plan_hostvars

    plan = plan_hostvars(inventory.get_groups_dict(), HostVars(inventory, variables, loader), loader)
    pattern = f"~^({'|'.join(SITE_GROUPS)})$"
    try:
        inventory.subset(limit)
        chosen = [] if plan.errors else [host.name for host in inventory.get_hosts(pattern)]
    except AnsibleError as error:
        raise InventoryError(("--limit", error.message, "Correct it.")) from error
    task = {"larkpool.htcondor.doctor": {"step": "examine", "timeout": timeout}, "ignore_unreachable": True}
    play = load_play(task, pattern, variables, loader)
    if errors := Visit(play._uuid).prepare(lambda: plan, chosen):
        return report(errors, 0)
    if not chosen:
        raise InventoryError(("--limit", f"{limit} matches no host of the site", "Correct it."))
    run_play(play, inventory, variables, loader, forks)
    return Visit(play._uuid).report(chosen)
