---
- name: Check the live site against the plan
  hosts: ~^(central_managers|access_points|execute_points|sdn_controllers|sdn_switches|transfer_servers)$
  gather_facts: false
  become: true
  tasks:
    - name: Examine the host
      larkpool.htcondor.doctor:
        step: examine
        timeout: "{{ doctor_timeout | default(omit) }}"
      # The report names a host that fails here.
      failed_when: false
      ignore_unreachable: true

    - name: Report # noqa: run-once[task]
      larkpool.htcondor.doctor:
        step: report
      run_once: true
      register: doctor
