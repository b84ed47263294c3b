---
# The switch stands between these two interfaces, which have no addresses. Ansible reaches it by another.
sdn_switch_site_ports: [eth1]
sdn_switch_wan_port: eth2

# What the WAN link carries each way: Mbit/s, or with a unit. Projects in pool_projects would share it.
sdn_switch_wan_rate: 1Gbit

# Queues for the rules in transfer_servers.yml. Each has a guarantee, and borrows whatever is idle.
sdn_switch_named_queues:
  - {name: test1, rate: 40}
  - {name: test2, rate: 20}
  - {name: test3, rate: 10}
