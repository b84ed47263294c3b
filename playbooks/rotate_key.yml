---
- name: Rotate the pool's signing key
  hosts: ~^(central_managers|access_points|execute_points)$
  gather_facts: false
  become: true
  tasks:
    - name: Rotate the pool's signing key
      ansible.builtin.import_role:
        name: larkpool.htcondor.pool_keys
        tasks_from: rotate_key
        rolespec_validate: false
