#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: ovs_qos
short_description: Manage the queues of an Open vSwitch port
description:
  - Gives a port a C(linux-htb) QoS with these queues, in one transaction, and returns once the switch has applied it.
    The queues shape what the port sends. OpenFlow's C(set_queue) picks one, and all other traffic uses queue 0.
  - Tags its rows with C(larkpool-owner=ovs_qos), and changes no others. Each run removes the tagged rows that nothing
    refers to any more, such as those of a deleted port.
  - A rate is a number of Mbit/s, or has a unit, as in V(2.5Gbit). Rates go up to 400 Gbit/s from Open vSwitch 3.2 on,
    and to 34 Gbit/s before it.
author: The Larkpool maintainers
seealso:
  - module: larkpool.htcondor.job_queue
    description: For the queues of jobs, which this module refuses to touch.
attributes:
  check_mode:
    description: Reports a change without making it.
    support: full
  diff_mode:
    description: Shows the port's rate and queues before and after.
    support: full
options:
  port:
    description: The name of the port.
    type: str
    required: true
  state:
    description: V(absent) removes this module's queues, and its QoS unless someone else has added a queue to it.
    type: str
    choices: [present, absent]
    default: present
  max_rate:
    description: The rate that all queues share. By default the speed of the port's link.
    type: raw
  queues:
    description: All of this module's queues on the port. One that is not listed is removed.
    type: list
    elements: dict
    default: []
    suboptions:
      id:
        description: The number for C(set_queue), from 0 to 61439.
        type: int
        required: true
      min_rate:
        description: The rate that the queue is guaranteed. The guarantees must fit in O(max_rate).
        type: raw
      max_rate:
        description: The queue's cap. By default the port's.
        type: raw
      burst:
        description: The bytes that an idle queue may send at once, as in V(64KB). By default a millisecond at its cap.
        type: bytes
      priority:
        description: From 0 to 7. Spare bandwidth goes to the lowest number first.
        type: int
        default: 0
"""

EXAMPLES = r"""
- name: Share the WAN port between two experiments and everyone else
  larkpool.htcondor.ovs_qos:
    port: wan0
    max_rate: 100Gbit
    queues:
      - {id: 0, min_rate: 10Gbit, priority: 1}
      - {id: 1, min_rate: 60Gbit}
      - {id: 2, min_rate: 30Gbit, max_rate: 50Gbit}

- name: Remove the queues
  larkpool.htcondor.ovs_qos:
    port: wan0
    state: absent
"""

RETURN = r"""
qos:
  description: The port's rate and this module's queues afterwards, in Mbit/s and bytes. Empty if it has none.
  returned: success
  type: dict
  sample: {max_rate: 1000, queues: [{id: 1, min_rate: 100, max_rate: 400, burst: 50000, priority: 0}]}
"""

from contextlib import closing
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils.ovsdb import Ovsdb, OvsdbError, select
from ansible_collections.larkpool.htcondor.plugins.module_utils.port_qos import COLUMNS, PortQos


def converge(module: AnsibleModule, database: Ovsdb) -> dict[str, Any]:
    params = module.params
    tables = database.transact(*(select(table, columns) for table, columns in COLUMNS.items()))
    port = PortQos({name: table["rows"] for name, table in zip(COLUMNS, tables)}, params["port"])
    wanted = port.plan(params["max_rate"], params["queues"] or []) if params["state"] == "present" else port.remainder()
    operations = port.operations(wanted)
    if operations and not module.check_mode:
        database.apply(*operations)
    before, after = (qos.describe() if qos else {} for qos in (port.current(), wanted))
    return {"changed": bool(operations), "qos": after, "diff": {"before": before, "after": after}}


def main() -> None:
    queue = {
        "id": {"type": "int", "required": True},
        "min_rate": {"type": "raw"},
        "max_rate": {"type": "raw"},
        "burst": {"type": "bytes"},
        "priority": {"type": "int", "default": 0},
    }
    module = AnsibleModule(
        argument_spec={
            "port": {"type": "str", "required": True},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "max_rate": {"type": "raw"},
            "queues": {"type": "list", "elements": "dict", "default": [], "options": queue},
        },
        supports_check_mode=True,
    )
    try:
        with closing(Ovsdb()) as database:
            result = converge(module, database)
    except (OvsdbError, ValueError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(**result)


if __name__ == "__main__":
    main()
