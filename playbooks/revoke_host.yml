---
- name: Revoke a host and take it out of the pool
  hosts: ~^(central_managers|access_points|execute_points)$
  gather_facts: false
  become: true
  vars_prompt:
    - name: pool_revoke_confirm
      prompt: This shuts a host out of the pool. Type its name to confirm
      private: false
  tasks:
    - name: Revoke a host and take it out of the pool
      ansible.builtin.import_role:
        name: larkpool.htcondor.pool_keys
        tasks_from: revoke_host
        rolespec_validate: false
