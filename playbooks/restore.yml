---
- name: Restore keys, accountant and queue
  hosts: ~^(central_managers|access_points)$
  gather_facts: false
  become: true
  tasks:
    - name: Restore keys, accountant and queue
      ansible.builtin.import_role:
        name: larkpool.htcondor.pool_keys
        tasks_from: restore
        rolespec_validate: false
