"""Under NAT a node's jobs share an address, so the switch tells their projects apart by blocks of source ports."""

from collections.abc import Callable, Collection
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import STATE_DIR

from larkpool.agent import sysctls
from larkpool.agent.settings import Settings
from larkpool.shared import service

# Above the ports of most services, and below those that the host takes for its own connections.
START, END = 10240, 32768
_FILE = Path(STATE_DIR, "port-blocks.json")


def of(settings: Settings) -> range:
    """The first port of each block."""
    size = settings.policy.block_size
    return range(-(-START // size) * size, END, size) if size and settings.layout.mode == "nat" else range(0)


def key_of(first: int) -> str:
    return f"block:{first}"


class Blocks:
    """A project keeps its block through restarts and changes of the inventory, as its connections keep their ports."""

    def __init__(self, settings: Settings, is_held: Callable[[str], bool]) -> None:
        self._all, self._projects, self._is_held = of(settings), settings.policy.projects, is_held
        stored = service.load(_FILE).get("blocks", {})
        self.by_project: dict[str, int] = {name: first for name, first in stored.items() if first in self._all}
        sysctls.reserve_ports(START, END - 1, wanted=bool(self._all))

    def follow(self, running: Collection[str]) -> bool:
        """Give blocks to the projects whose jobs run here and, if there are enough, to all. True if any changed."""
        wanted = [*running, *(self._projects if len(self._projects) <= len(self._all) else ())]
        blocks = {name: first for name, first in self.by_project.items() if name in wanted}
        taken = set(self.by_project.values())
        free = [first for first in reversed(self._all) if first not in taken and not self._is_held(key_of(first))]
        for name in wanted:
            if name not in blocks and free:
                blocks[name] = free.pop()
        if changed := blocks != self.by_project:
            self.by_project = blocks
            service.store(_FILE, {"blocks": blocks})
        return changed

    def remove(self) -> None:
        sysctls.reserve_ports(START, END - 1, wanted=False)
        _FILE.unlink(missing_ok=True)
