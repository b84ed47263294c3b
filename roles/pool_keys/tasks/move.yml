---
- name: Move the host's state
  larkpool.htcondor.pool_state:
    operation: "{{ __pool_keys_operation }}"
  register: __pool_keys_moved
  no_log: true
  # The next task names the cause, which no_log would hide here.
  failed_when: false

- name: Report
  ansible.builtin.debug:
    msg: "{{ __pool_keys_caveat }}{{ __pool_keys_moved.report | default(__pool_keys_moved.msg) }}"
  failed_when: __pool_keys_moved.report is undefined
