"""A site in containers and QEMU guests, on a wire with no route out. docs/lab.md is the manual."""

from larkpool.lab.host import Host
from larkpool.lab.jobs import Job
from larkpool.lab.lab import Lab
from larkpool.lab.playbooks import Run
from larkpool.lab.system import LabError, wait_until

__all__ = ["Host", "Job", "Lab", "LabError", "Run", "wait_until"]
