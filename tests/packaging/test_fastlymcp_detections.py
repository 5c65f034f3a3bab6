"""The rules for FastlyMCP, on constructed events: a hit and a near miss for each branch."""

import json

import pytest
from sigma.collection import SigmaCollection
from sigma.validation import SigmaValidator
from sigma.validators.core import validators

from tests.support.sigma import RULES, fires, process_event

# These two fetch MITRE's tables.
DOWNLOADING = ("attacktag", "d3_fendtag")


def test_pysigma_finds_no_issue():
    offline = {name: validator for name, validator in validators.items() if name not in DOWNLOADING}
    assert len(offline) == len(validators) - len(DOWNLOADING)
    rules = SigmaCollection.load_ruleset([RULES])
    assert len(rules) == 6
    assert SigmaValidator(offline.values()).validate_rules(iter(rules)) == []


@pytest.mark.parametrize(
    ("stem", "query", "expected"),
    [
        *(("/fastly-mcp.mjs", f"command=whoami{s}id", True) for s in (";", "|", "`", ">", "$(", "${", "\n")),
        *(("/fastly-mcp.mjs", f"a=1&command=x{s}id", True) for s in ("%3B", "%7c", "%26", "%0A", "%24%28", "%253b")),
        ("/call", "tool=fastly_cli&command=whoami;id", True),
        ("/fastly-mcp.mjs", "command=service%20list", False),
        ("/fastly-mcp.mjs", "command=whoami&next=a;b", False),
        ("/fastly-mcp.mjs", "subcommand=a;b", False),
        ("/fastly-mcp.mjs", "command=purge+$5", False),
        ("/other.mjs", "command=whoami;id", False),
    ],
)
def test_web_url(stem, query, expected):
    assert fires("web_fastlymcp_command_injection", {"cs-uri-stem": stem, "cs-uri-query": query}) is expected


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        *(("fastly_cli", {"command": f"whoami{s}id"}, True) for s in (";", " && ", "|", " $(", "\n", '"; ')),
        ("fastly_cli", {"command": "service list"}, False),
        ("fastly_cli", {"command": "whoami", "working_directory": "a;b"}, False),
        ("fastly_cli", {"command": "compute build -C C:\\new"}, False),
        ("other_tool", {"command": "a;b"}, False),
        ("execute", {"code": 'const fastly_cli = {"command": "a;b"}; return 1;'}, False),
    ],
)
def test_web_body(tool, arguments, expected):
    body = json.dumps({"method": "tools/call", "params": {"name": tool, "arguments": arguments}})
    assert fires("web_fastlymcp_command_injection", {"cs-uri-stem": "/mcp", "cs-body": body}) is expected


def wrapper(command):
    return f'powershell -Command "fastly {command} --token TOKEN"'


SERVER = ("/usr/bin/node", "node /srv/fastly-mcp.mjs")
SHELL = ("/usr/bin/dash", f"/bin/sh -c {wrapper('whoami')}")


@pytest.mark.parametrize(
    ("parent", "image", "command", "expected"),
    [
        *((SERVER, "/usr/bin/dash", f"/bin/sh -c {wrapper(c)}", True) for c in ("a; id", "$(id)", "a|id", 'a" "b')),
        (SERVER, *SHELL, False),
        (("/usr/bin/node", "node /srv/other.mjs"), "/usr/bin/dash", "/bin/sh -c a;b", False),
        (SHELL, "/usr/bin/id", "id", True),
        (SHELL, "/opt/microsoft/powershell/7/pwsh", wrapper("whoami"), False),
        (("/usr/bin/pwsh", wrapper("whoami")), "/usr/bin/fastly", "fastly whoami --token TOKEN", False),
        (SERVER, "/usr/bin/curl", "curl example.com", True),
        (SERVER, "/usr/bin/node", "node -e 1", True),
        (("/usr/bin/sudo", "sudo node /srv/fastly-mcp.mjs"), *SERVER, False),
    ],
)
def test_linux_process(parent, image, command, expected):
    event = process_event(*parent, image, command)
    assert fires("proc_creation_lnx_fastlymcp_suspicious_child", event) is expected


NODE_EXE = (r"C:\node\node.exe", r"node C:\mcp\fastly-mcp.mjs")
CMD_EXE = (r"C:\Windows\System32\cmd.exe", f'cmd.exe /d /s /c "{wrapper("whoami")}"')


@pytest.mark.parametrize(
    ("parent", "image", "command", "expected"),
    [
        *((NODE_EXE, CMD_EXE[0], f'cmd.exe /d /s /c "{wrapper(c)}"', True) for c in ("a; calc", 'a" "b')),
        (NODE_EXE, *CMD_EXE, False),
        (CMD_EXE, r"C:\Windows\System32\calc.exe", "calc", True),
        (CMD_EXE, r"C:\Windows\powershell.exe", wrapper("whoami"), False),
        (NODE_EXE, r"C:\Windows\System32\curl.exe", "curl example.com", True),
        (NODE_EXE, r"C:\Windows\System32\conhost.exe", "conhost.exe 0x4", False),
    ],
)
def test_windows_process(parent, image, command, expected):
    event = process_event(*parent, image, command)
    assert fires("proc_creation_win_fastlymcp_suspicious_child", event) is expected
