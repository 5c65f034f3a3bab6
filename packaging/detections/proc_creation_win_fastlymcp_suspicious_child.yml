title: Detect Suspicious Process Execution via FastlyMCP on Windows
id: 450641f9-9d1b-4d70-b7ee-6b63d66fe695
status: experimental
description: |
  Detects a command injected through FastlyMCP's fastly_cli tool (CVE-2026-7220). Every call of that tool starts cmd.exe,
  which starts PowerShell, which starts the Fastly CLI; the rule fires on any departure from that chain.
  The command lines in an alert hold the Fastly token: rotate it, and restrict who reads the alert.
author: The fastlymcpd authors
date: 2026-12-25
tags:
  - attack.execution
  - attack.t1059.001
  - attack.t1059.003
  - cve.2026-7220
  - detection.emerging-threats
logsource:
  category: process_creation
  product: windows
detection:
  parent_is_server:
    ParentImage|endswith: \node.exe
    ParentCommandLine|contains: fastly-mcp.mjs
  parent_is_wrapper:
    ParentCommandLine|contains|all:
      - powershell
      - fastly
      - --token
  child_is_shell:
    Image|endswith: \cmd.exe
  child_has_syntax:
    # The wrapper has two quotes of its own, and Node adds two.
    CommandLine|re: '[;|&`<>\n]|\$\(|"([^"]*"){4}'
  child_is_in_chain:
    Image|endswith:
      - \powershell.exe
      - \pwsh.exe
      - \fastly.exe
  child_is_console:
    Image|endswith: \conhost.exe
  condition: >-
    (parent_is_server and child_is_shell and child_has_syntax)
    or (parent_is_server and not child_is_shell and not child_is_console)
    or (parent_is_wrapper and not child_is_in_chain and not child_is_console)
falsepositives:
  - Operators who chain commands, or quote arguments
  - A Fastly CLI that is installed as a script, such as npm's
level: medium
