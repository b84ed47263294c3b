---
- name: Ask the other controllers for the authority's key
  larkpool.htcondor.sdn_issuer:
    give_key: true
  delegate_to: "{{ item }}"
  loop: "{{ __sdn_controller_plan.peers }}"
  register: __sdn_controller_peers
  no_log: true
  # The next task names the cause, which no_log would hide here.
  failed_when: false
  ignore_unreachable: true

- name: Install the authority and the controller's certificate
  larkpool.htcondor.sdn_authority:
    name: "{{ inventory_hostname }}"
    key: "{{ sdn_controller_ca_key | default(omit) }}"
    peer_keys: "{{ __sdn_controller_peers.results | selectattr('key', 'defined') | map(attribute='key') | select }}"
    unreachable: "{{ __sdn_controller_peers.results | rejectattr('key', 'defined') | map(attribute='item') }}"
    may_create: "{{ __sdn_controller_plan.first }}"
    last_round: "{{ __sdn_controller_last_round }}"
    hardware: "{{ __sdn_controller_plan.hardware }}"
