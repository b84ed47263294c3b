---
argument_specs:
  main:
    short_description: Open a host's planned ports, and close the rest
    description:
      - For hosts of every group of the site. It keeps SSH, running connections, forwarding and the rules of others.
      - A list of sources holds up to 64 addresses, networks or ranges, as in C(10.1.0.0/16). Unset, it admits anyone.
    options:
      host_firewall_enabled:
        type: bool
        default: false
        description: Turning it off removes just what it added.
      host_firewall_backend:
        type: str
        default: auto
        choices: [auto, nftables, firewalld]
        description: V(auto) is firewalld where that runs, and else nftables. Larkpool never starts or stops firewalld.
      host_firewall_sources:
        type: list
        elements: str
        description: Who may reach HTCondor, the controller, and extra ports that have no sources of their own.
      host_firewall_transfer_sources:
        type: list
        elements: str
        description: Who may reach a transfer server's ports.
      host_firewall_ssh_sources:
        type: list
        elements: str
        description: Who may reach SSH. Where the host has a firewall of its own, that one decides.
      host_firewall_extra_ports:
        type: list
        elements: raw
        default: []
        description:
          - Up to 100 more ports, each as in V(9100), V(123/udp) or V(8000-8010/tcp).
          - "An item may have its own sources, as in C({port: 2049, sources: [10.1.0.0/16]})."
      host_firewall_timeout:
        type: int
        default: 60
        description: The seconds, from 5 to 3600, after which a host undoes new rules that Ansible can't connect through.
  remove:
    short_description: Remove Larkpool's firewall rules
    description: The rules of others stay.
    options: {}
