---
- name: Renew the hosts' tokens
  hosts: ~^(central_managers|access_points|execute_points)$
  gather_facts: false
  become: true
  tasks:
    - name: Renew the hosts' tokens
      ansible.builtin.import_role:
        name: larkpool.htcondor.pool_keys
        tasks_from: renew_tokens
        rolespec_validate: false
