---
- name: Install the firewall's tools
  larkpool.htcondor.os_packages:
    apt: [nftables, iproute2]
    dnf: [nftables, iproute]

- name: Open the planned ports
  larkpool.htcondor.host_firewall:
    settings: "{{ __host_firewall_plan.settings }}"
