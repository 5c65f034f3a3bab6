title: Detect FastlyMCP Command Injection Attempt
id: 2442b1a3-a4e9-4ce9-bdfa-ca193a56a677
status: experimental
description: |
  Detects shell syntax in the "command" of a request for FastlyMCP, whose fastly_cli tool passes that text to a shell
  (CVE-2026-7220). FastlyMCP speaks only stdio, so this finds scanners, and attacks through an HTTP bridge.
author: The fastlymcpd authors
date: 2026-12-25
tags:
  - attack.initial-access
  - attack.t1190
  - attack.execution
  - attack.t1059.004
  - cve.2026-7220
  - detection.emerging-threats
logsource:
  category: webserver
  definition: The body branch needs request bodies in cs-body. They can hold secrets, so do not start logging them for it.
detection:
  url_names_fastlymcp:
    - cs-uri-stem|contains:
        - fastly-mcp.mjs
        - fastly_cli
    - cs-uri-query|contains:
        - fastly-mcp.mjs
        - fastly_cli
  url_command_has_syntax:
    # A bare & ends the parameter, so only its encoded form counts.
    cs-uri-query|re|i: '(^|[?&])command=[^&]*([;|`<>\n]|%(25)?(3b|7c|60|3c|3e|0a|0d|26)|(\$|%(25)?24)([({]|%(25)?(28|7b)))'
  body:
    cs-body|contains: fastly_cli
    cs-body|re|i: '"command"\s*:\s*"([^"\\]|\\.)*([;|&`<>]|\$[({]|\\[nr]|\\u00(3b|7c|26|60|3c|3e|0a|0d|24))'
  condition: all of url_* or body
falsepositives:
  - Vulnerability scanners
  - Operators who chain Fastly CLI commands with semicolons
level: high
