"""TypeScript runs on a Node that can strip it, and gets a hint on one that can't."""

import pytest

from tests.support.answers import by_name
from tests.support.sandbox import run

FIRST_TO_STRIP = (22, 13)

TYPED = [
    "const all: { id: string }[] = await serviceApi.list();\nreturn all[0]!.id as string;",
    "interface Row { 'é😀': 1; id: string }\r\nconst [row] = (await serviceApi.list()) as Row[]\r\nrow!.id",
    "export type Id = any;\nexport default async function (): Promise<Id> { return (await serviceApi.list())[0].id }",
    "async function main<T>(): Promise<{ id: T }> {\n  return (await serviceApi.list())[0].id;\n}",
    "async function main(): Promise<string> { return (await serviceApi.list())[0].id }\nmain();",
    "const é: '😀' = '😀';\nasync function (): Promise<string> { return (await serviceApi.list())[0].id }",
    "```ts\nasync (): Promise<string> => (await serviceApi.list())[0].id\n```",
]


def can_strip(sandbox):
    return tuple(map(int, sandbox.node.version.split(".")[:2])) >= FIRST_TO_STRIP


@pytest.mark.parametrize("code", TYPED)
async def test_typed_code_runs_once_or_gets_the_hint(sandbox, code):
    ran = await run(sandbox, code, by_name)
    if can_strip(sandbox):
        assert (ran.value, len(ran.calls), ran.hint) == ("a", 1, "")
    else:
        assert (ran.error.cause, ran.calls) == ("syntax", [])
        assert "not TypeScript" in ran.hint


@pytest.mark.parametrize(
    ("last", "at", "cause", "hint"),
    [
        ("const é: Row = null as any; return é.id", "id", "thrown", ""),
        ("const b: number = ;", ";", "syntax", ""),
        ("async function (a: number) { let b c }", "c }", "syntax", ""),
        ("enum Color { Red }", "enum", "syntax", "plain object"),
    ],
)
async def test_a_failure_keeps_its_line_and_column(sandbox, last, at, cause, hint):
    ran = await run(sandbox, f"interface Row {{\n  id: string;\n}}\n{last}")
    if can_strip(sandbox):
        line = ran.error.line
        assert (ran.error.cause, line.number, line.column, line.source) == (cause, 4, last.index(at) + 1, last)
        assert hint in ran.hint
    else:
        assert (ran.error.line.number, "not TypeScript" in ran.hint) == (1, True)


async def test_import_is_refused_in_typed_code(sandbox):
    assert (await run(sandbox, "const fs: any = await import('node:fs'); return 1")).error.cause == "syntax"


async def test_valid_javascript_is_never_read_as_typescript(sandbox):
    assert (await run(sandbox, "const [a, b, c] = [1, 2, 0]; return a<b>(c)")).value is True
    assert "Leave out the `<T>`" in (await run(sandbox, "return await serviceApi.list<Row>({})")).hint
