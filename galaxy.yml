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
build_ignore: [collections, library, .venv, .ansible, .ci, dist, out, molecule, tests, benchmarks]
