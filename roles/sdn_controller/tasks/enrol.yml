---
- name: Ask the controllers for the authority's certificate # noqa: run-once[task]
  larkpool.htcondor.sdn_issuer:
  delegate_to: "{{ item }}"
  loop: "{{ sdn_controller_enrolment.issuers }}"
  run_once: true
  register: __sdn_controller_issuers
  # A host converges with every controller down.
  failed_when: false
  ignore_unreachable: true

- name: Check the certificate
  larkpool.htcondor.sdn_certificate:
    kind: "{{ sdn_controller_enrolment.kind }}"
    name: "{{ sdn_controller_enrolment.name }}"
    authority: "{{ __sdn_controller_issuer.authority | default('') }}"
  register: __sdn_controller_checked

- name: Replace the certificate
  when: __sdn_controller_checked.request is defined
  block:
    - name: Have a controller issue a certificate
      larkpool.htcondor.sdn_issuer:
        kind: "{{ sdn_controller_enrolment.kind }}"
        name: "{{ sdn_controller_enrolment.name }}"
        request: "{{ __sdn_controller_checked.request }}"
      delegate_to: "{{ __sdn_controller_issuer.item | default(inventory_hostname) }}"
      register: __sdn_controller_issued
      throttle: 8 # sshd allows ten sessions on a connection

    - name: Install the certificate
      larkpool.htcondor.sdn_certificate:
        kind: "{{ sdn_controller_enrolment.kind }}"
        name: "{{ sdn_controller_enrolment.name }}"
        authority: "{{ __sdn_controller_issued.authority }}"
        certificate: "{{ __sdn_controller_issued.certificate }}"
