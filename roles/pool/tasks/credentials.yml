---
- name: Note that the access point has missed a revocation
  ansible.builtin.set_fact:
    __pool_host: "{{ __pool_host | combine({'needs': 'ledger', 'can_wait': true}) }}"
  when: __pool_host.needs == ""

# Twice, as in a new pool with several managers the first attempt only settles that none of them has a key yet.
- name: Ask the central managers
  ansible.builtin.include_tasks: ask.yml
  loop: "{{ [false, true] if groups.central_managers | length > 1 else [true] }}"
  loop_control:
    loop_var: __pool_last_attempt
