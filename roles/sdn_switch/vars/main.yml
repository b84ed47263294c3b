---
__sdn_switch_plan: "{{ lookup('larkpool.htcondor.plan').sdn_switch }}"
