---
- name: Stop the agent after its last job
  larkpool.htcondor.node_agent:
    state: absent
  register: __job_network_agent

- name: Remove what the agent stood on
  when: not __job_network_agent.pending
  block:
    - name: Take the uplink off Larkpool's bridge
      larkpool.htcondor.uplink_bridge:
        state: absent

    - name: Remove the agent
      larkpool.htcondor.daemon_env:
        state: absent

    - name: Forget the feature
      ansible.builtin.file:
        path: /etc/larkpool/features/job_network
        state: absent
