from __future__ import annotations

DOCUMENTATION = r"""
name: from_sinful
short_description: Take an HTCondor daemon's address apart
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Reads a sinful string, the same without its angle brackets, the attribute C(AddressV1), or a claim id.
  - Of a claim id it reads only the address at the head. The secret is in no result and no error.
options:
  _input:
    description: The address, of up to 65,536 characters.
    type: str
    required: true
seealso:
  - plugin: larkpool.htcondor.to_sinful
    plugin_type: filter
"""

EXAMPLES = r"""
- name: Show a daemon's socket behind the shared port
  ansible.builtin.debug:
    msg: "{{ ('<192.0.2.10:9618?noUDP&sock=collector>' | larkpool.htcondor.from_sinful).sock }}"
"""

RETURN = r"""
_value:
  description: The parts. Every key is always there, and empty if the address lacks that part.
  type: dict
  contains:
    host: {description: "An address, without brackets, or a name.", type: str}
    port: {description: "The port, or none.", type: int}
    addrs: {description: Each C(address) with its C(port)., type: list, elements: dict}
    alias: {description: The host's name., type: str}
    sock: {description: The daemon's name behind the shared port., type: str}
    no_udp: {description: Whether the daemon takes commands over TCP only., type: bool}
    private_network: {description: C(PrivNet)., type: str}
    private_address: {description: "The parts of C(PrivAddr), or none.", type: dict}
    ccb: {description: "From C(CCBID), the parts of each C(broker), and the C(id) there.", type: list, elements: dict}
    others: {description: Parameters of other names., type: dict}
    form: {description: "V(sinful), V(bare) or V(v1).", type: str}
"""

from collections.abc import Callable
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.sinful import form_of, parse
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.sinful_data import to_data


def from_sinful(text: object) -> dict[str, Any]:
    if not isinstance(text, str):
        raise TypeError("a sinful string must be text")
    try:
        return to_data(parse(text)) | {"form": form_of(text)}
    except ValueError as error:
        raise ValueError(f"not a sinful string: {error}") from None


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"from_sinful": from_sinful}
