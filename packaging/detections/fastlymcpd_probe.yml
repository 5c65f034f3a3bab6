title: Fastlymcpd Refused a Probe for FastlyMCP
id: 5f7598ea-569c-4af7-8443-e3acc21a2204
status: experimental
description: |
  Detects a request that took fastlymcpd for FastlyMCP (CVE-2026-7220). It was refused, and nothing ran. If the record
  has a tokenId, the sender holds a valid Fastly token.
author: The fastlymcpd authors
date: 2026-12-25
tags:
  - attack.initial-access
  - attack.t1190
  - cve.2026-7220
logsource:
  product: fastlymcpd
  service: audit
  definition: The audit trail of fastlymcpd-audit(7), as JSON lines or as journal entries.
detection:
  json_line:
    event: probe
  journal_entry:
    FASTLYMCPD_EVENT: probe
  condition: json_line or journal_entry
falsepositives:
  - Vulnerability scanners, and agents whose prompts still name the fastly_cli tool
level: medium
