---
# The switch stands between these two interfaces, which have no addresses. Ansible reaches it by another.
sdn_switch_site_ports: [eth1]
sdn_switch_wan_port: eth2

# What the WAN link carries each way: Mbit/s, or with a unit. All guarantees together must fit in it.
sdn_switch_wan_rate: 24

# Queues for the rules in transfer_servers.yml.
sdn_switch_named_queues:
  - {name: test1, rate: 4, max_rate: 4}
  - {name: test2, rate: 2, max_rate: 2}
  - {name: test3, rate: 1, max_rate: 1}
