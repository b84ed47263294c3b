"""Compares the switch with what it should be, and mends it. It forwards again first, and shapes again after."""

import contextlib
import logging
import os
import select
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from ansible_collections.larkpool.htcondor.plugins.module_utils import wan_bridge
from ansible_collections.larkpool.htcondor.plugins.module_utils.ovsdb import Ovsdb, OvsdbError
from ansible_collections.larkpool.htcondor.plugins.module_utils.wan_queues import Queue

from larkpool.shared.bridge import Bridge, vswitchd_pid
from larkpool.shared.system import NetworkError, has_link
from larkpool.switch import control_channel, lending, qdiscs
from larkpool.switch.base_flows import BaseFlows
from larkpool.switch.settings import Settings
from larkpool.switch.wiring import Wiring

log = logging.getLogger(__name__)

FAULTS = (NetworkError, OvsdbError, OSError)
STARTING = "the switch keeper is starting"
_LOOK_EVERY, _RETRY_AFTER = 2.0, 0.1


class Keeper:
    def __init__(self, settings: Settings, queues: Callable[[], Sequence[Queue]]) -> None:
        self._settings, self._queues, self._wiring = settings, queues, Wiring(settings)
        self._flows = BaseFlows(in_dscp=bool(self._wiring.diverted))
        self._working = threading.Lock()
        self._leaves_of: tuple[int, Sequence[Queue]] | None = None
        self.problem = STARTING

    def run(self) -> None:
        while True:
            try:
                self.survey(mend=True)
                problem, pause = "", _LOOK_EVERY
            except FAULTS as error:
                problem, pause = str(error), _RETRY_AFTER if "ovs" in str(error) else _LOOK_EVERY
            if problem != self.problem:
                log.info("%s", problem or "the switch forwards")
            self.problem = problem
            _sleep_unless_ovs_dies(pause)

    def survey(self, mend: bool) -> list[str]:
        with self._working, contextlib.closing(Ovsdb(timeout=20)) as database:
            faults = []
            for found, repair in self._checks(database):
                faults += found
                if found and not mend:
                    break
                if found:
                    repair()
            # No fault: Open vSwitch undoes this whenever any device of the host changes.
            for shaper in self._wiring.shapers if mend and self._settings.enabled else ():
                lending.tune(shaper, self._queues(), self._settings.rate, offloaded=not self._wiring.diverted)
            if faults and mend and self.problem != STARTING:
                log.warning("mended: %s", "; ".join(faults[:10]))
            return faults

    def _checks(self, database: Ovsdb) -> Iterator[tuple[list[str], Callable[[], object]]]:
        """What is wrong, and what mends it. Each needs the ones before it to be right."""
        wiring, queues, vswitchd = self._wiring, self._queues(), vswitchd_pid()
        wan, site = (Bridge(database, name, name) for name in (wan_bridge.BRIDGE, wan_bridge.SITE_BRIDGE))

        def wire() -> None:
            for bridge in (wan, site):
                bridge.drop_vanished(wiring.own)
            wiring.ensure()

        def rebuild() -> None:
            # A port can't be in two bridges, nor two ports at one number, even for a moment.
            for bridge, wanted in ((site, wiring.site_bridge()), (wan, wiring.wan_bridge(queues))):
                bridge.drop_misplaced(wanted.ports if bridge is wan or wiring.has_site_bridge else {})
            wan.sync(wiring.wan_bridge(queues))
            if wiring.has_site_bridge:
                site.sync(wiring.site_bridge())
            elif site.exists():
                site.remove()
            wiring.remove_left_over()

        def shape() -> None:
            database.apply()
            qdiscs.ensure(wiring.shapers, queues, wiring.diverted)
            wiring.datapath.tune(vswitchd, wiring.devices)
            self._leaves_of = vswitchd, queues

        yield wiring.drift(), wire
        left_over = [f"bridge {site.name} is left over"] * site.exists()
        faults = site.drift(wiring.site_bridge()) if wiring.has_site_bridge else left_over
        yield [*wan.drift(wiring.wan_bridge(queues)), *faults], rebuild
        operations = control_channel.changes(database, wan, self._settings.targets if self._settings.enabled else [])
        yield ["the bridge's controllers differ"] * bool(operations), lambda: database.apply(*operations)
        if not self._settings.enabled:
            yield ["the queues are still there"], lambda: qdiscs.remove(list(filter(has_link, wiring.ends)))
            return
        yield self._flows.drift(wan), lambda: self._flows.ensure(wan)
        changed = ["the queues or ovs-vswitchd are new"] * (self._leaves_of != (vswitchd, queues))
        yield changed or qdiscs.drift(wiring.shapers, queues, wiring.diverted), shape


def _sleep_unless_ovs_dies(seconds: float) -> None:
    try:
        descriptor = os.pidfd_open(vswitchd_pid())
    except FAULTS:
        time.sleep(_RETRY_AFTER)
        return
    select.select([descriptor], [], [], seconds)
    os.close(descriptor)
