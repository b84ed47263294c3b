---
# The tests start firewalld on ap1 and then on ep1. peer is outside the site.
all:
  vars:
    pool_name: walled.test
    host_firewall_enabled: true
    job_network_enabled: true
    job_network_datapath: userspace
    job_network_wheelhouse: /srv/wheelhouse
    job_network_bandwidth: 1000
    job_network_loopback_ports: [3128]
    job_network_ready_namespaces: 2
    pool_config:
      NEGOTIATOR_INTERVAL: 2
      NEGOTIATOR_CYCLE_DELAY: 1
      NEGOTIATOR_MIN_INTERVAL: 1
      SCHEDD_MIN_INTERVAL: 1
      SCHEDD_SEND_RESCHEDULE: false
      TOOL_TIMEOUT_MULTIPLIER: 5
  hosts:
    peer: {ansible_host: 10.77.0.90}
central_managers:
  hosts:
    cm1: {ansible_host: 10.77.0.10, lab_image: forky}
access_points:
  hosts:
    ap1: {ansible_host: 10.77.0.11, lab_packages: &offered [firewalld, iptables]}
execute_points:
  hosts:
    ep1: {ansible_host: 10.77.0.21, lab_packages: *offered}
