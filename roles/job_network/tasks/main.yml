---
- name: Install Open vSwitch and what the agent needs
  larkpool.htcondor.os_packages:
    apt: "{{ __job_network_plan.packages.apt }}"
    dnf: "{{ __job_network_plan.packages.dnf }}"
    by_release: "{{ __job_network_plan.packages.by_release }}"

- name: Install the agent
  larkpool.htcondor.daemon_env:
    wheelhouse: "{{ __job_network_plan.wheelhouse }}"

- name: Put the uplink on a bridge
  larkpool.htcondor.uplink_bridge:
    uplink: "{{ __job_network_plan.agent.interface or omit }}"
  when: __job_network_plan.agent.layout.mode == "bridged"
  register: __job_network_bridge

- name: Give the agent its certificate
  ansible.builtin.include_role:
    name: larkpool.htcondor.sdn_controller
    tasks_from: enrol
    rolespec_validate: false
  vars:
    sdn_controller_enrolment: "{{ __job_network_policy.enrolment }}"
  when: __job_network_policy.enrolment is not none

- name: Run the agent
  larkpool.htcondor.node_agent:
    plan: "{{ __job_network_plan.agent }}"
    policy: "{{ __job_network_policy.settings }}"
    bridge: "{{ __job_network_bridge.bridge | default(omit) }}"
  register: __job_network_agent

- name: Compare the rules that operators have set # noqa: run-once[task]
  larkpool.htcondor.compare_rules:
  run_once: true
