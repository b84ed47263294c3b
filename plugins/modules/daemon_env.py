#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: daemon_env
short_description: Install one of Larkpool's daemons in a private virtual environment
description:
  - Copies the daemon's source from the collection, installs its locked and hashed dependencies, compiles both, and
    makes the result C(PATH/current) in one step. A failed or interrupted run leaves the current release as it was.
  - A file that was edited on the host is noticed, and the release is built again.
  - Restarts nothing. A running daemon keeps its own release. Each installation removes the older releases that no
    process uses, except the one that it replaces.
author: The Larkpool maintainers
requirements:
  - Python 3.11 or newer on the host, with its C(venv) package on Debian and Ubuntu. The module itself runs on 3.9.
attributes:
  check_mode:
    description: Reports a change without making it, also on a host that has no fit interpreter yet.
    support: full
  diff_mode:
    description: Shows the release before and after, and the files that were changed on the host.
    support: full
options:
  state:
    description: V(absent) removes every release that no process uses.
    type: str
    choices: [present, absent]
    default: present
  daemon:
    description: Each has an environment of its own.
    type: str
    choices: [agent, controller, switch, transfers]
    default: agent
  path:
    description: The directory that holds the releases. By default C(/opt/larkpool), or C(/opt/larkpool-DAEMON).
    type: path
  wheelhouse:
    description:
      - A directory on the host with the dependencies' wheels. With it no index is asked.
      - Fill it with C(pip download --no-deps -r src/larkpool/DAEMON/requirements.lock).
      - Empty means none.
    type: path
  index_url:
    description: The package index. By default, or if empty, the one that the host's pip configuration names.
    type: str
  python:
    description: The interpreter. By default the system's, or C(python3.11) or newer where the system's is older.
    type: str
  release:
    description: The hash of the source. The action plugin sets it.
    type: str
  bundle:
    description: The source, as a zip file in Base64. The action plugin sends it to hosts that need it.
    type: str
"""

EXAMPLES = r"""
- name: Install the daemons on a node with no internet
  larkpool.htcondor.daemon_env:
    wheelhouse: /srv/wheelhouse

- name: Remove the daemons
  larkpool.htcondor.daemon_env:
    state: absent
"""

RETURN = r"""
release:
  description: The hash of the daemons' source and lock file.
  returned: when O(state=present)
  type: str
  sample: 3f9a0c41d2b7e655
python:
  description: The interpreter that runs the daemons, as in C(python -m larkpool.agent).
  returned: when O(state=present)
  type: str
  sample: /opt/larkpool/current/bin/python
source:
  description: The directory that holds the package C(larkpool).
  returned: when O(state=present)
  type: str
  sample: /opt/larkpool/current/src
reasons:
  description: Why a release was built, at most 20.
  returned: when O(state=present)
  type: list
  elements: str
  sample: [src/larkpool/agent/shim.py was changed on the host]
in_use:
  description: The releases that stay because a process uses them. A later run removes them.
  returned: when O(state=absent)
  type: list
  elements: str
"""

import base64
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import DAEMONS
from ansible_collections.larkpool.htcondor.plugins.module_utils.releases import ReleaseError, Releases


def present(module: AnsibleModule, releases: Releases) -> dict[str, Any]:
    params = module.params
    release, python = params["release"], params["python"] or None
    before = releases.manifest().get("release")
    reasons = releases.faults(release, python)[:20]
    if reasons and not module.check_mode:
        if not params["bundle"]:
            return {"needs_bundle": True}
        releases.install(release, base64.b64decode(params["bundle"]), python, params["wheelhouse"], params["index_url"])
    after = f"release {release}\n"
    return {
        "changed": bool(reasons),
        "release": release,
        "python": f"{releases.current}/bin/python",
        "source": f"{releases.current}/src",
        "reasons": reasons,
        "diff": {"before": "\n".join([f"release {before}", *reasons, ""]) if before else "", "after": after},
    }


def absent(module: AnsibleModule, releases: Releases) -> dict[str, Any]:
    before, unused = releases.all(), releases.unused()
    in_use = [str(release) for release in before if release not in unused]
    changed = bool(unused) or releases.current.is_symlink()
    if changed and not module.check_mode:
        releases.remove()
    diff = {"before": {"releases": list(map(str, before))}, "after": {"releases": in_use}}
    return {"changed": changed, "in_use": in_use, "diff": diff}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "daemon": {"type": "str", "choices": list(DAEMONS), "default": "agent"},
            "path": {"type": "path"},
            "wheelhouse": {"type": "path"},
            "index_url": {"type": "str", "no_log": True},
            "python": {"type": "str"},
            "release": {"type": "str"},
            "bundle": {"type": "str", "no_log": True},
        },
        required_if=[("state", "present", ["release"])],
        supports_check_mode=True,
    )
    module.params["path"] = module.params["path"] or DAEMONS[module.params["daemon"]].home
    if not module.params["path"].startswith("/"):
        module.fail_json(msg=f"path must be absolute, and {module.params['path']!r} is not")
    converge = present if module.params["state"] == "present" else absent
    try:
        module.exit_json(**converge(module, Releases(module.params["path"])))
    except (ReleaseError, OSError) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
