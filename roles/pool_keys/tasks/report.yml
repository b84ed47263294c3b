---
- name: Have each host advertise to the restarted collectors
  larkpool.htcondor.condor_config:
    files: {}
    restart: never
    confirm_timeout: 30
  when: __pool_keys_decision.end_sessions and inventory_hostname in __pool_keys_decision.trusted and not ansible_check_mode
  # One that can't is no worse off than before.
  failed_when: false
  ignore_unreachable: true

- name: Report # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ __pool_keys_caveat }}{{ __pool_keys_decision.report }}"
  run_once: true

- name: Fail for a manager that has not heard # noqa: run-once[task]
  ansible.builtin.fail:
    msg: "{{ __pool_keys_decision.incomplete }}"
  when: __pool_keys_decision.incomplete != ""
  run_once: true
