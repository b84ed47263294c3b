"""Run the switch keeper."""

import sys
import threading
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import wan_queues
from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import Identity
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import SWITCH, TURNED_OFF

from larkpool.shared import service
from larkpool.shared.reporter import Reporter
from larkpool.switch.keeper import FAULTS, STARTING, Keeper
from larkpool.switch.settings import Settings


class Control:
    """What modules can ask of the keeper."""

    def __init__(self, settings: Settings, started_with: dict[str, Any]) -> None:
        self._settings, self._started_with = settings, started_with
        self._changing = threading.Lock()
        self._changes: wan_queues.Changes = service.load(Path(wan_queues.LIVE_FILE)).get("changes", {})
        self.keeper = Keeper(settings, lambda: wan_queues.changed(settings.queues, self._changes))
        self.reporter = Reporter(Identity(SWITCH.name), settings.controllers)
        self._report()

    def status(self, survey: bool = False, mend: bool = False) -> dict[str, Any]:
        drift = self.keeper.survey(mend) if survey and not self.keeper.problem else []
        live = [
            f"the WAN queue {each['name']} has an operator's rates ({each['rate']} to {each['max_rate']} Mbit/s)."
            f" They stay until: wan_queue name={each['name']} state=planned"
            for each in self._describe(self._changes)
            if each["changed_live"]
        ]
        problem = self.keeper.problem
        state = {"problem": problem, "passing": problem == STARTING, "settled": not problem}
        return {**self._started_with, **state, "drift": drift, "warnings": live + self.reporter.warnings()}

    def queue(self, name: str, rate: int | None, max_rate: int | None, planned: bool, apply: bool) -> dict[str, Any]:
        with self._changing:
            before = self._changes
            after = wan_queues.change(self._settings.queues, self._settings.rate, before, name, rate, max_rate, planned)
            if apply and after != before:
                service.store(Path(wan_queues.LIVE_FILE), {"changes": after}, durable=True)
                self._changes = after
                self.keeper.survey(mend=True)
                self._report()
        return {"before": self._describe(before), "after": self._describe(after)}

    def _describe(self, changes: wan_queues.Changes) -> list[dict[str, Any]]:
        queues = wan_queues.changed(self._settings.queues, changes)
        return [{**queue.describe(), "changed_live": queue.name in changes} for queue in queues]

    def _report(self) -> None:
        self.reporter.put("queues", {"kind": "queues", "queues": self._describe(self._changes)})


def main() -> int:
    values, started_with = service.start(SWITCH)
    settings = Settings.of(values)
    control = Control(settings, started_with)
    if not settings.enabled:
        control.keeper.survey(mend=True)
        return TURNED_OFF
    control.reporter.start()
    service.answer_modules(SWITCH, {"status": control.status, "queue": control.queue}, FAULTS)
    control.keeper.run()
    return 0


if __name__ == "__main__":
    sys.exit(main())
