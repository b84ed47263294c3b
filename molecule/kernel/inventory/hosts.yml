---
all:
  vars:
    pool_name: kernel.test
    lab_mtu: 9000
    # Quotas change how a slot is carved, Bandwidth included.
    pool_projects:
      - {name: cms, members: [user1]}
    job_network_enabled: true
    job_network_wheelhouse: /srv/wheelhouse
    job_network_bandwidth: 100
    job_network_ready_namespaces: 2
    pool_config:
      NEGOTIATOR_INTERVAL: 2
      NEGOTIATOR_MIN_INTERVAL: 1
      NEGOTIATOR_CYCLE_DELAY: 1
      SCHEDD_MIN_INTERVAL: 1
      # The negotiator comes often enough unasked, and two daemons that call each other at once stall for 20 s.
      SCHEDD_SEND_RESCHEDULE: false
      TOOL_TIMEOUT_MULTIPLIER: 5
      # Each starter would run every URL plugin, which takes the emulated guest a minute.
      ENABLE_URL_TRANSFERS: false
  hosts:
    wan:
      ansible_host: 10.77.0.90
    # Takes the tags off the guest's VLAN: the lab's own kernel may have no 802.1Q.
    switch:
      ansible_host: 10.77.0.91
      lab_nics: 3
  children:
    central_managers:
      hosts:
        cm1:
          ansible_host: 10.77.0.10
    access_points:
      hosts:
        ap1:
          ansible_host: 10.77.0.11
    execute_points:
      hosts:
        vm1:
          ansible_host: 10.77.0.21
          lab_image: guest
          lab_nics: 2
