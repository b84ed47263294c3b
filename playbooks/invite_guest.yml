---
- name: Invite a worker that Ansible does not manage
  hosts: ~^(central_managers|access_points|execute_points)$
  gather_facts: false
  become: true
  tasks:
    - name: Invite a worker that Ansible does not manage
      ansible.builtin.import_role:
        name: larkpool.htcondor.pool_keys
        tasks_from: invite_guest
        rolespec_validate: false
