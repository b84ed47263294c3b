---
- name: Say how this role is used
  ansible.builtin.fail:
    msg: Run one of its playbooks, such as larkpool.htcondor.rotate_key, or name an operation in tasks_from.
