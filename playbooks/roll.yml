---
- name: Apply deferred restarts and upgrades, a few hosts at a time
  hosts: central_managers:access_points:execute_points
  gather_facts: false
  become: true
  serial: "{{ pool_roll_batch | default(1) }}"
  any_errors_fatal: true
  tasks:
    - name: Roll the host
      ansible.builtin.import_role:
        name: larkpool.htcondor.pool
        tasks_from: roll
        rolespec_validate: false
