---
- name: Remove the features that are off
  ansible.builtin.include_role:
    name: larkpool.htcondor.{{ __feature }}
    tasks_from: remove
    rolespec_validate: false
  loop: "{{ __unwanted }}"
  loop_control:
    loop_var: __feature

- name: Report to a collector that has just started
  ansible.builtin.import_tasks: report.yml
