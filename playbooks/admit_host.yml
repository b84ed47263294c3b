---
- name: Let a revoked host in again
  hosts: ~^(central_managers|access_points|execute_points)$
  gather_facts: false
  become: true
  tasks:
    - name: Let a revoked host in again
      ansible.builtin.import_role:
        name: larkpool.htcondor.pool_keys
        tasks_from: admit_host
        rolespec_validate: false
