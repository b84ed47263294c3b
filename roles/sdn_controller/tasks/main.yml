---
- name: Install what the controller needs
  larkpool.htcondor.os_packages:
    apt: "{{ __sdn_controller_plan.packages.apt }}"
    dnf: "{{ __sdn_controller_plan.packages.dnf }}"
    by_release: "{{ __sdn_controller_plan.packages.by_release }}"

- name: Install the controller
  larkpool.htcondor.daemon_env:
    daemon: controller
    wheelhouse: "{{ __sdn_controller_plan.wheelhouse }}"

# Twice, as in a new site with several controllers the first round only makes the key on one of them.
- name: Set up the certificate authority
  ansible.builtin.include_tasks: authority.yml
  loop: "{{ [false, true] if __sdn_controller_plan.peers else [true] }}"
  loop_control:
    loop_var: __sdn_controller_last_round

- name: Run the controller
  larkpool.htcondor.sdn_controller:
    settings: "{{ __sdn_controller_plan.settings }}"
