"""Reads and plans an inventory outside a playbook run, with Ansible's own code."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from ansible import constants, context
from ansible.cli import CLI
from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager
from ansible.module_utils.common.collections import ImmutableDict
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager

if TYPE_CHECKING:
    from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import Plan


class InventoryError(Exception):
    """Each argument is a source, its fault and the remedy."""


@contextlib.contextmanager
def opened(
    sources: Sequence[str],
    extra_vars: Sequence[str] = (),
    vault_ids: Sequence[str] = (),
    vault_password_files: Sequence[str] = (),
    ask_vault_pass: bool = False,
) -> Iterator[tuple[InventoryManager, VariableManager, DataLoader]]:
    """Once per process: Ansible keeps its arguments and secrets in globals."""
    _hand_imports_to_ansible()
    if missing := [source for source in sources if "," not in source and not Path(source).exists()]:
        raise InventoryError(*((source, "no such file or directory", "Check the path after -i.") for source in missing))
    context.CLIARGS = ImmutableDict(extra_vars=tuple(extra_vars), basedir=False)
    # Otherwise a file that can't be parsed is a warning, and its hosts are silently missing.
    constants.INVENTORY_ANY_UNPARSED_IS_FAILED = True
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
        yield inventory, VariableManager(loader, inventory), loader
    except AnsibleError as error:
        faults = {source: fault for source in sources if (fault := _yaml_fault(Path(source)))}
        faults = faults or {", ".join(sources): error.message}
        raise InventoryError(*((*fault, "Ansible can't read it as it is.") for fault in faults.items())) from error


def plan_sources(sources: Sequence[str], *options: Any) -> "Plan":
    """The options are those of ``opened``."""
    try:
        with opened(sources, *options) as (inventory, variables, loader):
            from ansible_collections.larkpool.htcondor.plugins.plugin_utils.run import plan_hostvars

            return plan_hostvars(inventory.get_groups_dict(), HostVars(inventory, variables, loader), loader)
    except InventoryError as error:
        from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Problem
        from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import Plan

        return Plan({}, [Problem(*fault) for fault in error.args])


def _yaml_fault(path: Path) -> str | None:
    """Ansible's own error says only that no plugin could parse the file."""
    if path.suffix.lower() not in (".yml", ".yaml") or not path.is_file():
        return None
    if not path.suffix.islower():
        return f"is read as INI unless its name ends in {path.suffix.lower()}"
    try:
        yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        return f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}"
    except yaml.YAMLError:
        return "is not UTF-8 text"
    return None


def _hand_imports_to_ansible() -> None:
    """Inventory plugins need Ansible's importer for collections, which can't take over what Python's has begun."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "ansible_collections"]:
        del sys.modules[name]
    ours = [entry for entry in sys.path if Path(entry, "ansible_collections/larkpool").is_dir()]
    init_plugin_loader(ours[:1])
