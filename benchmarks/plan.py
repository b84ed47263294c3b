"""`larkpool plan` on 500 and 5,000 hosts, with projects, job networking and a templated variable on every host.

.venv/bin/python benchmarks/plan.py
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml


def write_inventory(directory, size):
    lines = ["[central_managers]", "cm1 ansible_host=10.0.0.1", "[access_points]"]
    lines += [f"ap{n} ansible_host=10.0.1.{n}" for n in range(1, 5)]
    racks = range(size // 50)
    for rack in racks:
        lines.append(f"[rack{rack}]")
        lines += [f"ep{rack}-{n} ansible_host=10.1.{rack}.{n + 1} rack={rack}" for n in range(50 if rack else 45)]
    lines += ["[execute_points:children]", *(f"rack{rack}" for rack in racks)]
    (directory / "hosts.ini").write_text("\n".join(lines))
    projects = [{"name": f"project{n}", "members": [f"user{n}x{m}" for m in range(20)]} for n in range(50)]
    variables = {
        "all": {"pool_name": "bench.example", "pool_projects": projects, "job_network_enabled": True},
        "execute_points": {"pool_config": {"RACK": "{{ rack }}", "STARTD_ATTRS": "$(STARTD_ATTRS) RACK"}},
    }
    (directory / "group_vars").mkdir()
    for group, values in variables.items():
        (directory / f"group_vars/{group}.yml").write_text(yaml.safe_dump(values))


def measure(inventory, *options):
    command = [Path(sys.executable).with_name("larkpool"), "plan", "-i", inventory, *options]
    started, cpu = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return f"{time.monotonic() - started:.1f} s ({sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu:.1f} CPU)"


def main():
    for size in (500, 5000):
        with tempfile.TemporaryDirectory() as temporary:
            directory = Path(temporary)
            write_inventory(directory, size)
            inventory = directory / "hosts.ini"
            print(f"{size:>5} hosts: {measure(inventory)}; with --out {measure(inventory, '--out', directory / 'out')}")


if __name__ == "__main__":
    main()
