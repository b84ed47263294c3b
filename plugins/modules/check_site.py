DOCUMENTATION = r"""
module: check_site
short_description: Plan the whole site, and fail on any error in the inventory
author: The Larkpool maintainers
description:
  - Runs on the control node, and looks at every host of the inventory, whatever C(--limit) says.
  - Later tasks read the result with the lookup P(larkpool.htcondor.plan#lookup).
attributes:
  check_mode: {description: Does the same., support: full}
  diff_mode: {description: Has nothing to show., support: none}
"""

EXAMPLES = r"""
- name: Check the inventory
  larkpool.htcondor.check_site:
  run_once: true
"""

RETURN = r"""
msg:
  description: Every error, each with its hosts, its variable and a remedy.
  type: str
  returned: failure
"""
