---
# One bare Debian host for each way to install Larkpool. Each becomes a pool of its own.
bare:
  hosts:
    wheel:
    tarball:
    git:
  vars:
    lab_image: bare

ungrouped:
  hosts:
    wan:
