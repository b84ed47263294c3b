---
- name: Back up keys, accountant and queue
  hosts: ~^(central_managers|access_points)$
  gather_facts: false
  become: true
  tasks:
    - name: Back up keys, accountant and queue
      ansible.builtin.import_role:
        name: larkpool.htcondor.pool_keys
        tasks_from: backup
        rolespec_validate: false
