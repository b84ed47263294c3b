"""Plans the whole site, and stops the run if the inventory has an error."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.run import check_site


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: Any = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            for warning in check_site(task_vars, self._loader, self._task.get_play()._uuid):
                Display().warning(warning)
        except AnsibleError as error:
            return {"failed": True, "msg": error.message}
        return {"changed": False}
