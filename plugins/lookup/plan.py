from __future__ import annotations

DOCUMENTATION = r"""
name: plan
short_description: A host's share of the site's plan
author: The Larkpool maintainers
description:
  - Returns what the site model planned for a host. The site is planned once per run, from the inventory alone.
  - Fails with every error of the inventory, if it has any.
options:
  _terms:
    description: Names of hosts. The default is the current host.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Show the HTCondor files planned for each host
  ansible.builtin.debug:
    msg: "{{ lookup('larkpool.htcondor.plan').files }}"
"""

RETURN = r"""
_raw:
  description: For each host, C(files) (name to text) and the parameters of each topic under that topic's name.
  type: list
  elements: dict
"""

from typing import Any

from ansible.plugins.lookup import LookupBase
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.run import host_plan


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **kwargs: Any) -> list[dict[str, Any]]:
        return [host_plan(name, variables, self._loader) for name in terms or [variables["inventory_hostname"]]]
