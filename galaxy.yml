---
namespace: larkpool
name: htcondor
version: 0.1.0
description: An HTCondor site from an inventory, with network and disk managed per job
readme: README.md
authors:
  - The Larkpool maintainers
license:
  - GPL-3.0-or-later
tags: [infrastructure, linux, networking, htcondor]
build_ignore:
  - .*
  - ansible.cfg
  - benchmarks
  - bin
  - collections
  - dist
  - library
  - molecule
  - out
  - pyproject.toml
  - requirements-dev.lock
  - tests
