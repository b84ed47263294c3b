---
- name: Install the servers and what their watcher needs
  larkpool.htcondor.os_packages:
    apt: "{{ __transfer_server_plan.packages.apt }}"
    dnf: "{{ __transfer_server_plan.packages.dnf }}"
    by_release: "{{ __transfer_server_plan.packages.by_release }}"

- name: Install the transfer watcher
  larkpool.htcondor.daemon_env:
    daemon: transfers

- name: Give the watcher its certificate
  ansible.builtin.include_role:
    name: larkpool.htcondor.sdn_controller
    tasks_from: enrol
    rolespec_validate: false
  vars:
    sdn_controller_enrolment: "{{ __transfer_server_plan.enrolment }}"
  when: __transfer_server_plan.enrolment.issuers != []

- name: Run the servers and the watcher
  larkpool.htcondor.transfer_server:
    servers: "{{ __transfer_server_plan.servers }}"
    watcher: "{{ __transfer_server_plan.watcher }}"
    host_key: "{{ omit if __transfer_server_plan.servers.host_key_file else transfer_server_host_key }}"
    interrupt: "{{ __transfer_server_plan.interrupt }}"
