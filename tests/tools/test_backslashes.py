"""VCL in an ordinary literal, from the snippet to what Fastly gets."""

import pytest

from tests.support.tools import open_tools

# Each is an expression for the text of a write.
DAMAGED = [
    r"""'req.url ~ "^/v\d+/.*\.php$"'""",
    r"""`if (req.url ~ "\.php$") { error 403; }`""",
    r"""'regsub(req.url, "^/a/(.*)", "/\1")'""",
    r"""'\1'""",
    r"""'req.url ~ "' + '\badmin' + '"'""",
    r""" "/v" + "\d+" + "/" """,
    r"""`req.http.host ~ "^${"shop"}\.${"test"}"`""",
    r"""`a ${`b ${[1].map((n) => { return `^/v${n}\.json`; })}`}`""",
    r"""`req.http.host ~ "${"a.test".replaceAll(".", "\.")}"`""",
    r"""["sub x {", '  if (req.url ~ "^/@/\w+/index") {}', "}"].join("\n").replace("@", "a")""",
    r"""JSON.stringify({ rule: 'url ~ "a\.b"' })""",
    r"""btoa('url ~ "\.css$"')""",
    r"""encodeURIComponent('url ~ "\.js$"')""",
    r"""String.raw`\d ${"files\.zip"}`""",
    r"""(4) / 2 + "static\.example" + 1 / 2""",
]
# Each with the text that Fastly must get.
INTACT = {
    r"""String.raw`req.url ~ "^/v\d+/.*\.php$" \1 \b`""": r'req.url ~ "^/v\d+/.*\.php$" \1 \b',
    r"""String.raw`^${"a"}\.b`""": r"^a\.b",
    r"""((r) => r`^\d+\.`)(String.raw)""": r"^\d+\.",
    r""" "\"a\" \'b\' \/ \n\t\\d \u00e9 \u{41} \x41" """: "\"a\" 'b' / \n\t\\d é A A",
    r"""`\` \${a} $\{b} \$${1}`""": "` ${a} ${b} $1",
    r"""/"\d+"\.x/.source""": r'"\d+"\.x',
    r"""(() => { if (1) /'a\.b'/.test(""); return "^a" + ".b"; })()""": "^a.b",
    r"""/* "c\.d" */ "^c" + ".d" // 'c\.d'""" + "\n": "^c.d",
    r""" "^a.b".split("\.").join(".") + "." """: "^a.b.",
    r"""(console.log("www\.example"), ["www", "example"].join("."))""": "www.example",
    r"""((unused) => "added " + 1)("\d")""": "added 1",
    r"""((unused) => String.raw`^/v\d+/` + 1)("\d+")""": r"^/v\d+/1",
    r"""((unused) => `host ~ "a.test" ${1}`)("\.")""": 'host ~ "a.test" 1',
}


@pytest.fixture
async def execute(fastly):
    service_id = fastly.add_service("shop").id

    async with open_tools(fastly, fastly.add_token().secret) as tools:
        yield lambda code: tools.execute(f"const service_id = '{service_id}'; {code}")


def comment(expression):
    return f"return (await serviceApi.updateService({{ service_id, comment: ({expression}) }})).comment"


async def test_a_damaged_write_is_refused(execute):
    for expression in DAMAGED:
        result = await execute(comment(expression))
        assert result["writes"] == [{"call": "ServiceApi.updateService", "status": "not_sent"}], expression
        assert "String.raw" in result["hint"]
        assert "on line 1" in result["error"]


async def test_intact_text_arrives(execute):
    for expression, text in INTACT.items():
        assert (await execute(comment(expression))).get("result") == text, expression


async def test_only_the_damaged_write_is_refused(execute):
    code = r"""
        const pattern = "^/v\d+/", path = `/service/${service_id}`;
        await fastly.request({ method: "GET", path, params: { pattern } });
        await fastly.request({ method: "PUT", path, body: { comment: "fine" } });
        await fastly.request({ method: "PUT", path, body: { rules: [{ when: { pattern } }] } });"""
    result = await execute(code)
    assert [write["status"] for write in result["writes"]] == [200, "not_sent"]
    assert r"`\d` on line 2" in result["error"]


async def test_a_back_reference_in_a_template_is_a_syntax_error_with_the_same_hint(execute):
    assert "String.raw" in (await execute(comment(r"`\1`")))["hint"]
