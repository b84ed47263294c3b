---
# One host asks for all. With run_once, a host that can't be reached would end the play.
__pool_keys_leads: "{{ inventory_hostname == ansible_play_hosts_all[0] }}"
__pool_keys_holders: "{{ (groups.central_managers + groups.access_points | default([])) | unique }}"
__pool_keys_caveat: "{{ 'Nothing was changed. A real run would say: ' if ansible_check_mode else '' }}"
__pool_keys_compromised: "{{ pool_revoke_compromised | default(false) | bool }}"
# The host to revoke, as the inventory spells it, if it is there.
__pool_keys_named: >-
  {{ (groups.access_points | default([]) + groups.execute_points | default([])) | unique
     | select('match', pool_revoke_host | default('') | string | trim | regex_escape ~ '$', ignorecase=true) }}
