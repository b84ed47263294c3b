---
# Two WAN links: Open vSwitch on the kernel's datapath, and one set up by hand that stands in for hardware.
all:
  vars:
    pool_name: switches.test
    pool_projects:
      - {name: cms, members: [user1], wan_rate: 8, wan_max_rate: 8}
      - {name: other, members: [user2, user1], wan_rate: 4, wan_max_rate: 4}
    job_network_enabled: true
    job_network_datapath: userspace
    job_network_wheelhouse: /srv/wheelhouse
    job_network_bandwidth: 1000
    job_network_ready_namespaces: 4
    job_network_site_networks: 10.77.0.0/26
    job_network_policy:
      - {action: Keep_Inside, users: user1@Elsewhere.test}
    pool_config:
      NUM_CPUS: 8
      NEGOTIATOR_INTERVAL: 2
      NEGOTIATOR_MIN_INTERVAL: 1
      NEGOTIATOR_CYCLE_DELAY: 1
      SCHEDD_MIN_INTERVAL: 1
      # The negotiator comes often enough unasked, and two daemons that call each other at once stall for 20 s.
      SCHEDD_SEND_RESCHEDULE: false
      TOOL_TIMEOUT_MULTIPLIER: 5
  hosts:
    wan: {ansible_host: 10.77.0.99, lab_behind: core}
central_managers:
  hosts:
    cm1: {ansible_host: 10.77.0.10}
access_points:
  hosts:
    ap1: {ansible_host: 10.77.0.11}
    ap2: {ansible_host: 10.77.0.12}
execute_points:
  hosts:
    ep2:
      ansible_host: 10.77.0.22
      job_network_mode: routed
      job_network_subnets: [10.78.2.0/28, "fd78:2::/64"]
    ep3:
      ansible_host: 10.77.0.23
      job_network_mode: bridged
      job_network_addresses: "{{ ep3_addresses | default('10.77.0.128/28') }}"
      job_network_dhcp_pools: 10.77.0.200-10.77.0.209
sdn_controllers:
  hosts:
    cm1:
sdn_switches:
  hosts:
    core:
      ansible_host: 10.77.0.40
      lab_image: guest
      lab_nics: 4
      sdn_switch_datapath: kernel
      sdn_switch_site_ports: "{{ site_ports | default('eth1') }}"
      sdn_switch_wan_port: eth3
      sdn_switch_wan_rate: 24
    border:
      ansible_host: 10.77.0.41
      sdn_switch_type: hardware
      sdn_switch_wan_port: 7
      sdn_switch_queues: {CMS: 3, other: "5"}
      sdn_switch_table_size: "{{ table_size | default(100) }}"
