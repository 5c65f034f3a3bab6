title: Unexpected Child Process of Fastlymcpd
id: cbda522a-da01-4a2e-8e0b-edea09a3f9e2
status: experimental
description: |
  Detects a program that fastlymcpd never starts. Its Python processes start only its listener, its spawner, its workers,
  and Node on one of its own scripts; its Node processes start nothing.
author: The fastlymcpd authors
date: 2026-12-25
tags:
  - attack.execution
  - attack.t1059
logsource:
  category: process_creation
  product: linux
  definition: Needs the parent's command line, as Sysmon for Linux records it.
detection:
  parent_is_daemon:
    ParentImage|contains: /python
    ParentCommandLine|re: '^\S+( -[A-Za-z])* (\S*/)?fastlymcpd($|[ .])'
  parent_is_sandbox:
    ParentCommandLine|re: '^\S*/node(js)?(-?\d+)? .*/fastlymcpd/sandbox/(runner|probes)/'
  expected_python:
    Image|contains: /python
    CommandLine|re: '^\S+( -[ISP])+ -m fastlymcpd\.(cli\.listen \S+ \d+ \d+|sandbox\.spawner|resources\.worker \S+)$'
  expected_node:
    Image|re: '/node(js)?(-?\d+)?$' # node-22 on Fedora and RHEL
    CommandLine|re: '^\S+ --disallow-code-generation-from-strings .*/fastlymcpd/sandbox/(runner/main\.js$|probes/\w+\.cjs)'
  expected_journalctl:
    Image|endswith: /journalctl
    ParentCommandLine|contains: fastlymcpd audit
  condition: parent_is_sandbox or (parent_is_daemon and not 1 of expected_*)
falsepositives:
  - A version manager's shim for Node, once at each start; give sandbox.node the real program
level: high
