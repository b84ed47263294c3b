"""How the node's rate is divided: the numbers behind each job's queue."""

from dataclasses import dataclass

from larkpool.agent.ports import MAX_PORTS, Job
from larkpool.agent.settings import Settings

# Frames that belong to no job, such as ARP. A job's frames land here too if its queue goes missing, so the cap is no
# higher than the smallest request.
STRAY_MIN_RATE = 64_000
STRAY_MAX_RATE = 1_000_000

_BURST_SECONDS = 0.010
_BACKLOG_SECONDS = 0.0055
_QUANTUM_SECONDS = 0.002
_MIN_BACKLOG_FRAMES = 10
_SENDER_BURST = 72_000
_LONGEST_WAIT = 0.15
_MAX_BYTES = 256 << 20
_FRAME_HEADER = 18


@dataclass(frozen=True)
class Share:
    min_rate: int
    max_rate: int
    frame: int

    def _bytes(self, rate: int, seconds: float, frames: int) -> int:
        return min(max(int(rate * seconds / 8), frames * self.frame), _MAX_BYTES)

    @property
    def burst(self) -> int:
        """Credit that makes up for a late timer. OVS grants it on top of the guarantee too, so it follows that."""
        return self._bytes(self.min_rate, _BURST_SECONDS, 2)

    @property
    def backlog(self) -> int:
        """The most that may wait, which bounds the delay that a full queue adds.

        A sender emits 64 kB at a time, so a queue has room for that unless it is too slow to send it in good time.
        """
        one_burst = min(_SENDER_BURST, self._bytes(self.max_rate, _LONGEST_WAIT, _MIN_BACKLOG_FRAMES))
        return max(self._bytes(self.max_rate, _BACKLOG_SECONDS, _MIN_BACKLOG_FRAMES), one_burst)

    @property
    def quantum(self) -> int:
        """The largest packet that passes whole. At 1 Mbit/s, one offloaded packet of 64 kB is half a second."""
        return self._bytes(self.max_rate, _QUANTUM_SECONDS, 1)


def share_of(job: Job | None, settings: Settings) -> Share:
    """A guarantee never exceeds what the slot holds, so the guarantees always fit in the node's total."""
    least = settings.floor // MAX_PORTS
    frame = settings.layout.mtu + _FRAME_HEADER
    if job is None or not job.limit:
        return Share(least, settings.total, frame)
    cap = min(job.limit, settings.total)
    return Share(min(max(job.reserved, least), cap), cap, frame)
