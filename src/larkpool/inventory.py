"""Plans an inventory outside a playbook run, reading it with Ansible's own code."""

import functools
from collections.abc import Sequence
from pathlib import Path

from ansible import constants, context
from ansible.cli import CLI
from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager
from ansible.module_utils.common.collections import ImmutableDict
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Problem
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import Plan
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.run import plan_hostvars


def plan_sources(
    sources: Sequence[str],
    extra_vars: Sequence[str] = (),
    vault_ids: Sequence[str] = (),
    vault_password_files: Sequence[str] = (),
    ask_vault_pass: bool = False,
) -> Plan:
    """Once per process: Ansible keeps its arguments and secrets in globals."""
    if missing := [source for source in sources if "," not in source and not Path(source).exists()]:
        return Plan(
            {}, [Problem(source, "no such file or directory", "Check the path after -i.") for source in missing]
        )
    context.CLIARGS = ImmutableDict(extra_vars=tuple(extra_vars), basedir=False)
    # Otherwise a file that can't be parsed is a warning, and its hosts are silently missing.
    constants.INVENTORY_ANY_UNPARSED_IS_FAILED = True
    _load_plugins()
    loader = DataLoader()
    try:
        CLI.setup_vault_secrets(
            loader,
            [*constants.DEFAULT_VAULT_IDENTITY_LIST, *vault_ids],
            list(vault_password_files),
            ask_vault_pass,
            auto_prompt=False,
        )
        inventory = InventoryManager(loader, list(sources))
        hostvars = HostVars(inventory, VariableManager(loader, inventory), loader)
        return plan_hostvars(inventory.get_groups_dict(), hostvars, loader)
    except AnsibleError as error:
        return Plan({}, [Problem(", ".join(sources), error.message, "Ansible can't read this inventory.")])


_load_plugins = functools.cache(init_plugin_loader)
