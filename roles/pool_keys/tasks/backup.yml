---
- name: Back up the host
  ansible.builtin.import_tasks: move.yml
  vars:
    __pool_keys_operation: backup
