---
- name: Apply deferred restarts and upgrades on the managers, one at a time
  hosts: central_managers
  gather_facts: false
  become: true
  serial: 1
  any_errors_fatal: true
  tasks: &roll
    - name: Roll the host
      ansible.builtin.import_role:
        name: larkpool.htcondor.pool
        tasks_from: roll
        rolespec_validate: false

- name: Fill the collectors that have restarted
  hosts: central_managers:access_points:execute_points
  gather_facts: false
  become: true
  vars_files: [vars/site.yml]
  tasks:
    - name: Report to them
      ansible.builtin.import_tasks: tasks/report.yml

- name: Apply deferred restarts and upgrades on the other hosts, a few at a time
  hosts: access_points:execute_points:!central_managers
  gather_facts: false
  become: true
  serial: "{{ pool_roll_batch | default(1) }}"
  any_errors_fatal: true
  tasks: *roll
