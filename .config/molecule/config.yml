---
# Shared by every scenario, which adds only an inventory/ and tests/. Each scenario has a lab of its own.
prerun: false
dependency:
  enabled: false
ansible:
  env:
    LARKPOOL_LAB: ${LARKPOOL_LAB:-molecule}-${MOLECULE_SCENARIO_NAME}
    ANSIBLE_SSH_ARGS: -F /var/lib/larkpool-lab/${LARKPOOL_LAB:-molecule}-${MOLECULE_SCENARIO_NAME}/ssh_config
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
    ANSIBLE_PIPELINING: "true"
    ANSIBLE_DISPLAY_SKIPPED_HOSTS: "false"
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory
  playbooks:
    create: ../shared/create.yml
    converge: ../shared/converge.yml
    destroy: ../shared/destroy.yml
scenario:
  create_sequence: [create]
  converge_sequence: [create, converge]
  destroy_sequence: [destroy]
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
verifier:
  name: testinfra
  options:
    v: true
    durations: "5"
