"""The files in dist/, checked on the host."""

import ast
import hashlib
import importlib
import json
import platform
import re
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest
from pkgbuild import checks
from pkgbuild.common import CHECKOUT, OLDEST_GLIBC, RUNTIME, BuildError, files_in
from pkgbuild.publish import check_key, publish

from tests.support.certificates import plain_certificates
from tests.support.fastly import StandIn
from tests.system.packages import rpm_beside

SHARE = "usr/share/fastlymcpd"
LICENCES = "usr/share/licenses/fastlymcpd"
SYSTEM_MODULES = ("os", "fcntl", "signal", "socket", "select", "resource", "errno", "time")


def output(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tree(deb, tmp_path_factory):
    root = tmp_path_factory.mktemp("deb")
    output("dpkg-deb", "--extract", deb, root)
    return root


@pytest.fixture(scope="module")
def rpm(deb):
    return rpm_beside(deb)


def test_lintian_finds_no_error_or_warning(deb):
    output("lintian", "--allow-root", "--fail-on", "error,warning", deb)


def test_rpmlint_finds_no_error(rpm):
    assert "; 0 errors" in output("rpmlint", "--config", CHECKOUT / "packaging/rpm/rpmlint.toml", rpm)


def test_both_packages_hold_the_same_files(tree, rpm):
    listing = output("rpm", "--query", "--package", "--queryformat", "[%{FILEDIGESTS} %{FILENAMES}\n]", rpm)
    in_rpm = {tuple(line.split(" /", 1)) for line in listing.splitlines() if not line.startswith(" ")}
    in_deb = {(hashlib.sha256(path.read_bytes()).hexdigest(), str(path.relative_to(tree))) for path in files_in(tree)}
    assert {path for _, path in in_rpm - in_deb} == {"usr/share/zsh/site-functions/_fastlymcpd"}
    assert {path for _, path in in_deb - in_rpm} == {
        "usr/share/zsh/vendor-completions/_fastlymcpd",
        "usr/share/lintian/overrides/fastlymcpd",
        "usr/share/doc/fastlymcpd/copyright",
        "usr/share/doc/fastlymcpd/changelog.Debian.gz",
        "usr/share/doc/fastlymcpd/changelog.gz",
    }


def test_the_config_is_protected_from_upgrades(deb, rpm):
    assert "/etc/fastlymcpd/config.toml" in output("dpkg-deb", "--info", deb, "conffiles").split()
    flags = output("rpm", "--query", "--package", "--queryformat", "[%{FILEFLAGS:fflags} %{FILENAMES}\n]", rpm)
    assert "cn /etc/fastlymcpd/config.toml" in flags.splitlines()


def test_it_has_no_build_path_stray_rpath_or_need_of_a_newer_glibc(tree):
    assert list(checks.faults(tree, [CHECKOUT / ".cache", CHECKOUT / ".venv", CHECKOUT / "packaging"])) == []


@pytest.fixture(scope="module")
def on_oldest_glibc(tree, tmp_path_factory):
    """Runs one of the runtime's programs under that glibc's own loader. It must print its /proc/self/maps last."""
    if platform.machine() != "x86_64":
        pytest.skip("the sysroot is for x86-64")
    version, prefix = ".".join(map(str, OLDEST_GLIBC)), tmp_path_factory.mktemp("glibc") / "environment"
    channel = ("--override-channels", "--channel", "conda-forge")
    output("micromamba", "create", "--quiet", "--yes", *channel, "--prefix", prefix, f"sysroot_linux-64={version}")
    libraries = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"

    def run(program, *arguments):
        loader = (libraries / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", libraries)
        said = output(*loader, tree / RUNTIME / "bin" / program, *arguments, env={"LD_BIND_NOW": "1", "LC_ALL": "C"})
        mapped = {Path(path) for path in re.findall(r" r-xp .* (/.*)", said)}
        assert [path for path in mapped if not path.is_relative_to(tree) and not path.is_relative_to(prefix)] == []
        first_line, _, _ = said.partition("\n")
        assert first_line == f"glibc {version}"
        return mapped

    return run


def test_its_python_imports_every_compiled_module_under_the_oldest_glibc(tree, on_oldest_glibc):
    (library,) = (tree / RUNTIME).glob("lib/python3*")
    files = {root: sorted(root.rglob("*.so")) for root in (library / "lib-dynload", library / "site-packages")}
    modules = [
        ".".join((*file.parent.relative_to(root).parts, file.name.partition(".")[0]))
        for root, found in files.items()
        for file in found
    ]
    assert {"_ssl", "_prctl", "pydantic_core._pydantic_core"} <= set(modules)
    program = """if True:
        import importlib, os, sys
        for name in sys.argv[1:]:
            importlib.import_module(name)
        from fastlymcpd.sandbox.jail.syscalls import compile_filter
        compile_filter()
        print(os.confstr("CS_GNU_LIBC_VERSION"), open("/proc/self/maps").read(), sep="\\n")
    """
    mapped = on_oldest_glibc("python3", "-IBc", program, *modules)
    assert {file for found in files.values() for file in found} <= mapped


def test_its_node_runs_under_the_oldest_glibc(on_oldest_glibc):
    program = """
        const assert = require("node:assert"), fs = require("node:fs");
        assert.equal(new Intl.NumberFormat("de").format(1234.5), "1.234,5");
        assert.match(require("node:crypto").hash("sha256", ""), /^e3b0c442/);
        fs.promises.readFile("/proc/self/maps", "utf8").then((maps) => {
          console.log(`glibc ${process.report.getReport().header.glibcVersionRuntime}\\n${maps}`);
        });
    """
    assert "node" in {path.name for path in on_oldest_glibc("node", "-e", program)}


def test_only_root_can_change_it(deb):
    entries = [line.split()[:2] for line in output("dpkg-deb", "--contents", deb).splitlines()]
    assert {owner for _, owner in entries} == {"root/root"}
    assert {mode for mode, _ in entries} == {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"}


def test_the_sbom_is_true_to_the_runtime(tree):
    components = {each["name"]: each for each in json.loads((tree / SHARE / "sbom.cdx.json").read_text())["components"]}
    ask = """if True:
        import importlib.metadata, json, platform, ssl
        found = {each.name.lower().replace("_", "-"): each.version for each in importlib.metadata.distributions()}
        print(json.dumps(found | {"python": platform.python_version(), "openssl": ssl.OPENSSL_VERSION.split()[1]}))
    """
    actual = json.loads(output(tree / RUNTIME / "bin/python3", "-IBc", ask))
    actual["nodejs"] = output(tree / RUNTIME / "bin/node", "-p", "process.versions.node").strip()
    del actual["fastlymcpd"]
    assert actual == {name: components[name]["version"] for name in actual}
    assert "openssl" in [each["name"] for each in components["cryptography"]["components"]]
    assert all(re.fullmatch(r"[\w.+ ()-]+", each["licenses"][0]["expression"]) for each in components.values())
    # SQLite is in the public domain.
    texts = {path.name for path in (tree / LICENCES).iterdir()}
    assert components.keys() ^ texts == {"libsqlite", "GPL-3.0", "LICENSE", "SOURCES"}


def test_each_licence_is_named_as_its_text_is_and_owed_sources_are_offered(tree):
    components = json.loads((tree / SHARE / "sbom.cdx.json").read_text())["components"]
    named = {each["name"]: each["licenses"][0]["expression"] for each in components}

    def text(name):
        return "".join(path.read_text() for path in (tree / LICENCES / name).rglob("*") if path.is_file())

    assert named["icu"] == "Unicode-3.0"
    assert "UNICODE LICENSE V3" in text("icu")
    for name in ("python-prctl", "libgcc", "libstdcxx"):
        assert "GNU GENERAL PUBLIC LICENSE" in text(name)
    assert "(c)2010" in text("python-prctl")
    offered = re.findall(r"^(\S+) \S+: .*\n  pkg:", (tree / LICENCES / "SOURCES").read_text(), re.MULTILINE)
    assert sorted(offered) == ["libgcc", "libseccomp", "libstdcxx", "python-prctl"]


def test_the_version_has_the_release(tree, deb):
    version = output(tree / RUNTIME / "bin/python3", "-IBm", "fastlymcpd", "--version")
    assert version == output("dpkg-deb", "--field", deb, "Version")


def test_the_checksums_cover_both_packages(deb, rpm):
    assert output("sha256sum", "--check", "SHA256SUMS", cwd=deb.parent) == f"{deb.name}: OK\n{rpm.name}: OK\n"


def test_the_builders_key_signs_the_rpm_and_the_checksums(rpm, tmp_path, monkeypatch):
    (home := tmp_path / "gpg").mkdir(0o700)
    (dist := tmp_path / "dist").mkdir()
    monkeypatch.setenv("GNUPGHOME", str(home))
    key, checker = "builder@example.com", ("rpmkeys", "--dbpath", tmp_path / "db")
    try:
        with pytest.raises(BuildError, match="No secret key"):
            check_key(key)
        output("gpg", "--batch", "--passphrase=", "--quick-generate-key", f"Builder <{key}>", "rsa2048", "sign")
        check_key(key)
        output("gpg", "--armor", "--output", tmp_path / "public.asc", "--export", key)
        output(*checker, "--import", tmp_path / "public.asc")
        assert output(*checker, "--checksig", rpm).endswith(": digests OK\n")

        signed, checksums, signature = publish([Path(shutil.copy(rpm, tmp_path))], dist, key)
        assert output(*checker, "--checksig", signed).endswith(": digests signatures OK\n")
        output("gpg", "--verify", signature, checksums)
        output("sha256sum", "--check", checksums, cwd=dist)

        publish([Path(shutil.copy(rpm, tmp_path))], dist, None)
        assert not signature.exists()
    finally:
        output("gpgconf", "--kill", "gpg-agent")


def test_its_daemon_finds_a_snapshot_unless_its_node_has_its_own(tree):
    ask = """if True:
        import asyncio, sys
        from fastlymcpd.sandbox.node import find_node
        node = asyncio.run(find_node(sys.argv[1]))
        print(node.snapshot.path.exists(), node.has_own_snapshot)
    """
    found = output(tree / RUNTIME / "bin/python3", "-IBc", ask, tree / RUNTIME / "bin/node")
    assert sorted(found.split()) == ["False", "True"]


def test_the_private_python_has_every_system_call_and_constant_that_the_daemon_names(tree):
    """conda-forge builds against an old glibc, so its Python lacks some that a distribution's has."""
    names = {
        (node.value.id, node.attr)
        for path in (tree / RUNTIME).glob("lib/*/site-packages/fastlymcpd/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in SYSTEM_MODULES
    }
    real = sorted((module, name) for module, name in names if hasattr(importlib.import_module(module), name))
    assert ("os", "fork") in real
    ask = f"print([pair for pair in {real} if not hasattr(__import__(pair[0]), pair[1])])"
    assert output(tree / RUNTIME / "bin/python3", "-IBc", ask) == "[]\n"


def test_the_private_python_accepts_a_ca_from_plain_openssl(tree, tmp_path):
    ca_file, certificate, key = plain_certificates(tmp_path)
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    serving.load_cert_chain(certificate, key)
    with StandIn(ssl=serving) as fastly:
        (tmp_path / "token").write_text(fastly.add_token().secret)
        (tmp_path / "config.toml").write_text(f'[api]\nca_file = "{ca_file}"\nurl = "{fastly.url}"\n')
        command = (tree / RUNTIME / "bin/python3", "-IBm", "fastlymcpd", "exec", "--config", tmp_path / "config.toml")
        flags = ("--realtime-url", fastly.url, "--token-file", tmp_path / "token")
        assert json.loads(output(*command, *flags, "return await serviceApi.listServices()"))["result"] == []


def test_it_has_the_manual_the_rules_and_the_catalog(tree):
    assert len(list(tree.glob("usr/share/man/man[578]/fastlymcpd*.gz"))) == 3
    assert len(list(tree.glob(f"{SHARE}/detections/*.yml"))) == len(list(CHECKOUT.glob("packaging/detections/*")))
    assert {each.name for each in (tree / SHARE / "monitoring").iterdir()} == {"alerts.yml", "dashboard.json"}
    assert (tree / "usr/lib/systemd/catalog/fastlymcpd.catalog").is_file()
    assert (tree / "usr/share/bash-completion/completions/fastlymcpd").is_file()
