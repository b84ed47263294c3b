---
- name: Invite another pool's access point to flock here
  hosts: ~^(central_managers|access_points|execute_points)$
  gather_facts: false
  become: true
  tasks:
    - name: Invite another pool's access point to flock here
      ansible.builtin.import_role:
        name: larkpool.htcondor.pool_keys
        tasks_from: invite_access_point
        rolespec_validate: false
