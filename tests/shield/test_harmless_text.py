"""Text that has the length and entropy of a token, and is none."""

import base64
import json
import random
import textwrap
from pathlib import Path

import pytest

from fastlymcpd.catalog import catalog as catalog_module
from fastlymcpd.catalog.usage import Usage
from fastlymcpd.shield.meter import Meter
from fastlymcpd.shield.scanner import find_secrets
from fastlymcpd.shield.shapes import ShapeCipher
from fastlymcpd.shield.shield import Shield
from tests.bench.detection import BARE_SHAPES, TARGET, caught
from tests.support.token_shapes import looks_random, make_token

NAMES = [
    "Samsung-Galaxy-S24-Ultra-256GB-b",
    "gpt-4o-search-preview-2025-03-11",
    "getOriginInspectorLast120Seconds",
    "TestClient_UpdateConfigStoreItem",
    "Shop-Prod-EU-West1-Backend-Pool7",
    "Mixtral-8x22B-Instruct-v01-quant",
    "MAX_UPLOAD_BYTES_FOR_WINDOWS_V12",
    "wie-backt-man-zwetschgenbrot-365",
    "nike-blazer-mid-77-jumbo-dq1471x",
    "com/Products/Kitchen/Blenders2024/Review",
]
PUBLIC = ["CERTIFICATE", "CERTIFICATE REQUEST", "PUBLIC KEY", "RSA PUBLIC KEY", "X509 CRL", "PGP PUBLIC KEY BLOCK"]
TOKEN = make_token("fastly")


def found(text):
    return [text[start:end] for start, end in find_secrets(text, Meter())]


def pem(label):
    """Has chance matches in its full lines, and a last line as long as a token."""
    lines = textwrap.wrap(base64.b64encode(random.Random(0).randbytes(48 * 200 + 24)).decode(), 64)
    if label.startswith("PGP"):
        lines = ["Version: GnuPG v2", "", *lines, "=Ab12"]
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----", ""])


@pytest.mark.parametrize("name", NAMES)
def test_a_name_made_of_words_is_left_alone(name):
    assert len(name) in (32, 40) and looks_random(name)
    assert found(f"see {name}, {TOKEN}") == [TOKEN]


def test_words_after_a_prefix_are_a_name_but_a_token_before_words_is_not():
    assert found("vercel_deployment_protection_bypass") == []
    text = make_token("vercel_") + "-is-the-token-for-the-production-deployment"
    assert found(text) == [text]
    assert found(f"vercel_token_for_ci_{make_token()}") != []


@pytest.mark.parametrize("shape", BARE_SHAPES)
def test_random_tokens_are_not_taken_for_words(shape):
    by_entropy, by_scanner = caught(shape, 3000)
    assert by_scanner >= TARGET * by_entropy > 1000


async def test_an_old_wrapper_of_a_name_still_opens():
    wrapper = ShapeCipher(lambda: bytes(16), b"").wrap(NAMES[0])
    assert await Shield.for_key(bytes(16)).open(wrapper, "code") == NAMES[0]


def test_nothing_in_the_catalog_is_taken_for_a_token():
    catalog = catalog_module.load_catalog()
    usage = Usage(catalog)
    texts = [f"{each.method}WithHttpInfo {usage.snippet(each)}" for each in catalog.operations]
    files = Path(catalog_module.__file__).parent.rglob("*")
    texts += [file.read_text().replace("\\n", " ") for file in files if file.suffix in (".json", ".toml")]
    assert [secret for text in texts for secret in found(text)] == []


@pytest.mark.parametrize("label", PUBLIC)
def test_a_public_block_is_left_alone(label):
    assert found(f"{TOKEN}\n{pem(label)}{pem(label)}{TOKEN}") == [TOKEN, TOKEN]


@pytest.mark.parametrize(
    "respell",
    [
        json.dumps,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " "),
        lambda text: text.replace("\n", ""),
        lambda text: textwrap.indent(text, "+    "),
        lambda text: textwrap.indent(text, "+"),
        lambda text: textwrap.indent(text, "-"),
        lambda text: text[: text.index("\n", 9000)],
    ],
)
def test_however_it_is_laid_out(respell):
    assert found(respell(pem("CERTIFICATE"))) == []
    assert found(respell(pem("PRIVATE KEY"))) != []


def test_a_public_frame_does_not_show_a_token():
    begin, *lines, end = pem("CERTIFICATE").splitlines()
    prefixed = make_token("AKIA")
    assert found("\n".join([begin, lines[0], f"{'a' * 43}/{prefixed}", end])) == [prefixed]
    assert found("\n".join([begin, TOKEN, end])) == [TOKEN]
    assert found("\n".join([begin, lines[0], TOKEN, "a" * 64, end])) == [TOKEN]
    assert found(pem("PGP PUBLIC KEY BLOCK").replace("GnuPG v2", TOKEN)) == [TOKEN]
    assert found(f"{begin}\n{lines[0]}\n{pem('PRIVATE KEY')}") == found(pem("PRIVATE KEY"))
