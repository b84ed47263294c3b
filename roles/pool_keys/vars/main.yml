---
__pool_keys_compromised: "{{ pool_revoke_compromised | default(false) | bool }}"
# The host to revoke, as the inventory spells it, if it is there.
__pool_keys_named: >-
  {{ (groups.access_points | default([]) + groups.execute_points | default([])) | unique
     | select('match', pool_revoke_host | default('') | string | trim | regex_escape ~ '$', ignorecase=true) }}
