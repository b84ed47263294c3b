from __future__ import annotations

DOCUMENTATION = r"""
name: to_sinful
short_description: Build an HTCondor daemon's address
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Writes an address as a daemon would, with its parameters in the same order and escaped in the same way.
  - Any part can also be given by name, as in C(sock='collector'), and then replaces that of the input.
options:
  _input:
    description:
      - Parts as P(larkpool.htcondor.from_sinful#filter) returns them, of which only C(host) is required, or any text
        that it reads.
    type: raw
    required: true
  form:
    description: The default is the input's form, or else V(sinful). V(bare) has no angle brackets.
    type: str
    choices: [sinful, bare, v1]
seealso:
  - plugin: larkpool.htcondor.from_sinful
    plugin_type: filter
"""

EXAMPLES = r"""
- name: Show a broker's address for CCB_ADDRESS
  ansible.builtin.debug:
    msg: "{{ {'host': '2001:db8::10', 'port': 9618, 'sock': 'ccb1'} | larkpool.htcondor.to_sinful(form='bare') }}"

- name: Show the address in a claim id, without its secret
  ansible.builtin.debug:
    msg: "{{ '<192.0.2.21:9618?sock=startd>#1700000000#1#secret' | larkpool.htcondor.to_sinful }}"
"""

RETURN = r"""
_value:
  description: The address.
  type: str
"""

from collections.abc import Callable, Mapping
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.filter.from_sinful import from_sinful
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.sinful_data import to_text


def to_sinful(address: object, **parts: Any) -> str:
    given = address if isinstance(address, Mapping) else from_sinful(address)
    return to_text({**given, **parts})


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"to_sinful": to_sinful}
