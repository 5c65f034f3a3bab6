title: Fastlymcpd Sandbox Violation
id: 41d85708-611c-4640-9114-6ef243519973
status: experimental
description: |
  Detects a Node child that seccomp killed for a system call that Node never makes. JavaScript alone can't cause this,
  so the snippet probably ran native code. The record names the caller's token and the snippet's digest.
author: The fastlymcpd authors
date: 2026-12-25
tags:
  - attack.execution
  - attack.t1203
logsource:
  product: fastlymcpd
  service: audit
  definition: The audit trail of fastlymcpd-audit(7), as JSON lines or as journal entries.
detection:
  json_line:
    event: sandbox_violation
  journal_entry:
    FASTLYMCPD_EVENT: sandbox_violation
  condition: json_line or journal_entry
falsepositives:
  - A build of Node in sandbox.node that makes other system calls than the tested ones
level: high
