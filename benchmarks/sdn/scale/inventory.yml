---
# The benchmark adds the execute points, which exist only as simulated agents.
all:
  vars:
    pool_name: scale.test
    pool_projects: [{name: cms}, {name: atlas}, {name: lhcb}, {name: other}]
    job_network_datapath: userspace
    job_network_wheelhouse: /srv/wheelhouse
central_managers:
  hosts:
    cm1: {ansible_host: 10.77.0.10, lab_behind: core}
sdn_controllers:
  hosts:
    core:
sdn_switches:
  hosts:
    core:
      ansible_host: 10.77.0.40
      lab_nics: 3
      sdn_switch_site_ports: [eth1]
      sdn_switch_wan_port: eth2
      sdn_switch_wan_rate: 1000
