---
- name: Stop the servers and the watcher
  larkpool.htcondor.transfer_server:
    state: absent
    interrupt: "{{ transfer_server_interrupt | default(false) | bool }}"
  register: __transfer_server_stopped

- name: Finish once no transfer is left
  when: not __transfer_server_stopped.pending
  block:
    - name: Remove the transfer watcher
      larkpool.htcondor.daemon_env:
        daemon: transfers
        state: absent

    - name: Forget the feature
      ansible.builtin.file:
        path: /etc/larkpool/features/transfer_server
        state: absent
