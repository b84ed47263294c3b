---
- name: Install Open vSwitch and what its keeper needs
  larkpool.htcondor.os_packages:
    apt: "{{ __sdn_switch_plan.packages.apt }}"
    dnf: "{{ __sdn_switch_plan.packages.dnf }}"
    by_release: "{{ __sdn_switch_plan.packages.by_release }}"

- name: Install the switch keeper
  larkpool.htcondor.daemon_env:
    daemon: switch

- name: Give the switch its certificate
  ansible.builtin.include_role:
    name: larkpool.htcondor.sdn_controller
    tasks_from: enrol
    rolespec_validate: false
  vars:
    sdn_controller_enrolment: "{{ __sdn_switch_plan.enrolment }}"

- name: Run the switch
  larkpool.htcondor.sdn_switch:
    settings: "{{ __sdn_switch_plan.settings }}"
