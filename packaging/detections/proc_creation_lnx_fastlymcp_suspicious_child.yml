title: Detect Suspicious Process Execution via FastlyMCP
id: f6a0e01f-eb71-4546-8f9a-0f06e4626fc6
status: experimental
description: |
  Detects a command injected through FastlyMCP's fastly_cli tool (CVE-2026-7220). Every call of that tool starts a shell,
  which starts PowerShell, which starts the Fastly CLI; the rule fires on any departure from that chain.
  The command lines in an alert hold the Fastly token: rotate it, and restrict who reads the alert.
author: The fastlymcpd authors
date: 2026-12-25
tags:
  - attack.execution
  - attack.t1059.004
  - cve.2026-7220
  - detection.emerging-threats
logsource:
  category: process_creation
  product: linux
  definition: Needs the parent's command line, as Sysmon for Linux records it.
detection:
  parent_is_server:
    ParentCommandLine|contains: fastly-mcp.mjs
  parent_is_launcher:
    # A shell or sudo that starts the server has the script's name in its command line too.
    CommandLine|re: '^(\S*/)?(node|nodejs|bun)( -\S+)* \S*fastly-mcp\.mjs$'
  parent_is_wrapper:
    ParentCommandLine|contains|all:
      - powershell
      - fastly
      - --token
  child_is_shell:
    Image|endswith:
      - /sh
      - /bash
      - /dash
      - /ash
      - /busybox
  child_has_syntax:
    # The wrapper has two quotes of its own.
    CommandLine|re: '[;|&`<>\n]|\$[({]|"[^"]*"[^"]*"'
  child_is_in_chain:
    Image|endswith:
      - /powershell
      - /pwsh
      - /fastly
  condition: >-
    (parent_is_server and child_is_shell and child_has_syntax)
    or (parent_is_server and not child_is_shell and not parent_is_launcher)
    or (parent_is_wrapper and not child_is_in_chain)
falsepositives:
  - Operators who chain commands, or quote arguments
  - Build tools that "fastly compute build" starts through PowerShell
level: medium
