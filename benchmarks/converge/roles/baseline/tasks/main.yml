---
- name: Make two directories
  ansible.builtin.file:
    path: /srv/baseline/{{ item }}
    state: directory
    mode: "0755"
  loop: [config, keys]

- name: Write two files
  ansible.builtin.template:
    src: settings.j2
    dest: /srv/baseline/config/{{ item }}
    mode: "0644"
  loop: [common, security]

- name: Run two guarded commands
  ansible.builtin.shell:
    cmd: date > /srv/baseline/keys/{{ item }}
    creates: /srv/baseline/keys/{{ item }}
  loop: [key, token]
