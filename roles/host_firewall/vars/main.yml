---
__host_firewall_plan: "{{ lookup('larkpool.htcondor.plan').host_firewall }}"
