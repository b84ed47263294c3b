---
# A node of each address mode, and both HTCondor versions, behind one switch.
all:
  vars:
    pool_name: sdn.test
    pool_projects:
      - {name: cms, members: [user1], wan_rate: 8, wan_max_rate: 8}
      - {name: other, members: [user2], wan_rate: 4, wan_max_rate: 4}
    job_network_enabled: true
    job_network_datapath: userspace
    job_network_wheelhouse: /srv/wheelhouse
    job_network_bandwidth: 1000
    job_network_ready_namespaces: 4
    job_network_site_networks: [10.77.0.0/26, "fd77::/121"]
    sdn_controller_expiry: 10
    sdn_switch_named_queues:
      - {name: test1, rate: 4, max_rate: 4}
      - {name: test2, rate: 2, max_rate: 2}
      - {name: test3, rate: 1, max_rate: 1}
    pool_config:
      NUM_CPUS: 8
      NEGOTIATOR_INTERVAL: 2
      NEGOTIATOR_MIN_INTERVAL: 1
      NEGOTIATOR_CYCLE_DELAY: 1
      SCHEDD_MIN_INTERVAL: 1
      STARTER_NOT_RESPONDING_TIMEOUT: 15
      STARTER_FIRST_CHILDALIVE_DELAY: 0
      # The negotiator comes often enough unasked, and two daemons that call each other at once stall for 20 s.
      SCHEDD_SEND_RESCHEDULE: false
      TOOL_TIMEOUT_MULTIPLIER: 5
  hosts:
    wan: {ansible_host: 10.77.0.99, lab_behind: core}
central_managers:
  hosts:
    cm1: {ansible_host: 10.77.0.10, lab_image: forky}
access_points:
  hosts:
    ap1: {ansible_host: 10.77.0.11}
execute_points:
  hosts:
    ep1: {ansible_host: 10.77.0.21}
    ep2:
      ansible_host: 10.77.0.22
      lab_image: forky
      job_network_mode: routed
      job_network_subnets: [10.78.2.0/28, "fd78:2::/64"]
    ep3:
      ansible_host: 10.77.0.23
      job_network_mode: bridged
      job_network_addresses: [10.77.0.128-10.77.0.159]
sdn_controllers:
  hosts:
    cm1:
    ap1:
sdn_switches:
  hosts:
    core:
      ansible_host: 10.77.0.40
      lab_nics: 3
      sdn_switch_site_ports: [eth1]
      sdn_switch_wan_port: eth2
      sdn_switch_wan_rate: 24
transfer_servers:
  hosts:
    xfer1: {ansible_host: 10.77.0.30}
