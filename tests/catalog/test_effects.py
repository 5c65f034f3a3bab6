import shutil

import pytest

from fastlymcpd.catalog.catalog import GENERATED, OVERLAY, load_catalog, read_catalog
from fastlymcpd.catalog.corrections import OverlayError
from fastlymcpd.catalog.model import Effect
from fastlymcpd.tools.inspect import InspectTool

NEW_WRITE = """
[[operation]]
api_class = "VersionApi"
method = "promoteVersion"
verb = "PUT"
path = "/service/{service_id}/version/{version_id}/promote"
summary = "Promote a version"
description = "Promote a version."
params = [{ name = "service_id" }, { name = "version_id" }]
"""


def misfits(catalog):
    return [each.name for each in catalog.operations if each.writes != (each.effect is not None)]


def test_every_write_has_an_effect_and_no_read_has_one():
    assert misfits(load_catalog()) == []


def test_a_new_write_gets_no_effect_by_default(tmp_path):
    overlay = shutil.copytree(OVERLAY, tmp_path / "overlay")
    (overlay / "30-new.toml").write_text(NEW_WRITE)
    assert misfits(read_catalog(GENERATED, overlay)) == ["VersionApi.promoteVersion"]


@pytest.mark.parametrize(
    ("name", "effect"),
    [
        ("VersionApi.cloneServiceVersion", Effect.DRAFT),
        ("LoggingS3Api.updateLogAwsS3", Effect.DRAFT),
        ("PurgeApi.purgeTag", Effect.PURGE),
        ("VersionApi.activateServiceVersionEnvironment", Effect.LIVE),
        ("SnippetApi.updateSnippetDynamic", Effect.LIVE),
        ("RateLimiterApi.updateRateLimiter", Effect.LIVE),
        ("PurgeApi.purgeAll", Effect.IRREVERSIBLE),
        ("VersionApi.lockServiceVersion", Effect.IRREVERSIBLE),
        ("TokensApi.createToken", Effect.IRREVERSIBLE),
        ("SecretStoreItemApi.recreateSecret", Effect.IRREVERSIBLE),
    ],
)
def test_effects(name, effect):
    assert load_catalog().get(*name.split(".")).effect is effect


def test_a_draft_write_names_its_version():
    drafts = [each for each in load_catalog().operations if each.effect is Effect.DRAFT]
    assert all(each.path.startswith("/service/{service_id}/version") for each in drafts)


def test_inspect_shows_the_effect_and_why_there_is_no_undo():
    def inspect(name):
        return InspectTool(load_catalog()).run(name, lambda operation: None)

    assert (inspect("upsertDictionaryItem")["effect"], inspect("deleteService")["effect"]) == ("live", "irreversible")
    assert "gone" in inspect("deleteService")["noUndo"]
    assert not {"effect", "noUndo"} & inspect("listServices").keys()


@pytest.mark.parametrize(
    "text",
    [
        '[record]\n"/nothing/{}" = { name = "thing" }',
        '[record]\n"/stars/{}" = { update = "StarApi.nothing" }',
        '[batch]\n"StarApi.nothing" = { record = "/stars/{}" }',
    ],
)
def test_a_record_entry_that_fits_nothing_is_an_error(tmp_path, text):
    (tmp_path / "overlay.toml").write_text(text)
    with pytest.raises(OverlayError):
        read_catalog(GENERATED, tmp_path).records.write(None)
