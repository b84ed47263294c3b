---
# A healthy site for the tests to break. ep1 has job networking, and ep2 is reached through CCB.
all:
  vars:
    pool_name: doctor.test
    pool_config: "{{ quick | combine(extra_config | default({})) }}"
    quick:
      NEGOTIATOR_INTERVAL: 2
      NEGOTIATOR_CYCLE_DELAY: 1
      NEGOTIATOR_MIN_INTERVAL: 1
      SCHEDD_MIN_INTERVAL: 1
      SCHEDD_SEND_RESCHEDULE: false
      TOOL_TIMEOUT_MULTIPLIER: 5
    job_network_datapath: userspace
    job_network_wheelhouse: /srv/wheelhouse
    job_network_bandwidth: 1000
    job_network_ready_namespaces: 2
  hosts:
    # HTCondor 25, which joins the 23.9 manager in one test.
    ep3: {ansible_host: 10.77.0.23, lab_image: forky}
central_managers:
  hosts:
    cm1: {ansible_host: 10.77.0.10}
access_points:
  hosts:
    ap1: {ansible_host: 10.77.0.11}
execute_points:
  hosts:
    ep1: {ansible_host: 10.77.0.21, job_network_enabled: true}
    ep2: {ansible_host: 10.77.0.22, lab_packages: [libfaketime], pool_ccb: true}
sdn_controllers:
  hosts:
    cm1:
