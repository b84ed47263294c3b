---
galaxy_info:
  author: Larkpool contributors
  description: Look after the keys, tokens, backups and outsiders of a pool
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  platforms:
    - name: Debian
    - name: Ubuntu
    - name: EL
      versions: ["9"]
