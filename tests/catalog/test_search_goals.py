import re

import pytest

from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.describe import request_fields
from fastlymcpd.catalog.search.destructive import harm_of
from fastlymcpd.catalog.search.goals import MAX_PHRASE_WORDS, Goals
from fastlymcpd.catalog.search.index import SearchIndex
from fastlymcpd.catalog.search.recipes import load_recipes
from fastlymcpd.catalog.usage import Usage
from tests.support.search_tasks import LISTS, read_tasks, share_found

CATALOG = load_catalog()
GOALS = Goals()
RECIPES = load_recipes(CATALOG, Usage(CATALOG))
DESTRUCTIVE = re.compile(r"delete|remove|revoke|discard|purge|disable|deactivate", re.IGNORECASE)


@pytest.fixture(scope="module")
def index():
    return SearchIndex(CATALOG)


@pytest.fixture
def first(index):
    """As the tool shows it."""
    return lambda query: next((hit[0] for hit in index.search(query).hits if not hit[0].unavailable), None)


def destroys(operation):
    return bool(operation and operation.writes and (operation.verb == "DELETE" or DESTRUCTIVE.search(operation.method)))


def wrong_options(given, known):
    known = {option.name: option for option in known}
    for name, value in given.items():
        option = known.get(name)
        if not option or (option.allowed_values and str(value) not in map(str, option.allowed_values)):
            yield name
        elif isinstance(value, dict) and (fields := request_fields(CATALOG, option.type)):
            yield from wrong_options(value, fields)


def test_recipes_name_real_options_and_values():
    steps = [step for recipe in RECIPES.values() for step in recipe.steps]
    assert [(step.code, name) for step in steps for name in wrong_options(step.options, step.operation.params)] == []
    assert list(wrong_options({"type": "nope", "x": 1}, CATALOG.get("HeaderApi", "createHeaderObject").params)) == [
        "type",
        "x",
    ]


def test_a_recipe_creates_each_condition_that_it_uses_with_the_right_type():
    for recipe in RECIPES.values():
        made = {}
        for step in recipe.steps:
            options = step.options.get("create_response_object_request", step.options)
            if step.operation.method == "createCondition":
                made[options["name"]] = options["type"]
            for option in (option for option in options if option.endswith("_condition")):
                assert made[options[option]] == option.removesuffix("_condition").upper()


def test_recipes_belong_to_goals_and_their_notes_name_real_methods():
    assert RECIPES.keys() <= {goal.name for goal in GOALS.all}
    named = {name for recipe in RECIPES.values() for name in re.findall(r"\b[a-z]+[A-Z]\w+", recipe.note)}
    assert named <= {operation.method for operation in CATALOG.operations}


def test_every_phrase_of_a_goal_can_be_found():
    phrases = {phrase for goal in GOALS.all for phrase in goal.phrases | goal.unless}
    assert [phrase for phrase in phrases if not 0 < len(phrase.split()) <= MAX_PHRASE_WORDS] == []


def test_chatter_around_a_question_changes_little(index):
    def ranking(query):
        chatty = (
            f"Hi everyone, sorry if this has been asked before. My boss is on my case: {query}. Any pointers? Thanks!"
        )
        return [hit[0] for hit in index.search(chatty).hits]

    assert share_found(ranking, read_tasks("asked_tuning"), 5) >= 0.9


def test_every_destructive_method_is_known_as_one():
    assert [each.name for each in CATALOG.operations if destroys(each) != bool(harm_of(each))] == []


@pytest.mark.parametrize(
    "query",
    [
        "serve stale content while the origin is down",
        "stale outdated old content",
        "everything in the whole cache",
        "our token leaked",
        "an employee left",
        "who purged the cache",
        "why did it purge everything",
        "did my purge work",
        "update the page without purging",
        "content is still old after a purge",
        "let a user purge one service",
        "remove the Server header from responses",
        "remove cookies from requests",
        "drop the query string",
        "stop bots",
        "stop caching the admin pages",
        "disable caching for one path",
        "I accidentally deleted a backend",
        "upload a wasm package",
        "AllUrl",
    ],
)
def test_a_symptom_or_another_goal_does_not_get_a_destructive_write_first(first, query):
    assert not destroys(first(query))


def test_no_destructive_method_comes_first_for_its_own_words_without_an_order(first):
    # One of each family is enough: the logging vendors are alike.
    methods = [each for each in CATALOG.operations if destroys(each) and "Logging" not in each.api_class]
    forms = [
        "{noun} problem",
        "don't {verb} the {noun}",
        "who can {verb} {noun}",
        "fix {noun} without having to {verb} it",
    ]
    for number, operation in enumerate(methods):
        verb = DESTRUCTIVE.search(operation.method)
        noun = re.sub(r"(?=[A-Z])", " ", DESTRUCTIVE.sub("", operation.method)).lower()
        for form in forms[number % 2 :: 2]:
            query = form.format(noun=noun, verb=verb[0].lower() if verb else "delete")
            assert not destroys(first(query)), query


def test_no_task_gets_a_destructive_write_first_unless_one_answers_it(first):
    destructive = {name for each in CATALOG.operations if destroys(each) for name in (each.method, each.name)}
    tasks = [task for name in LISTS if "tuning" in name for task in read_tasks(name)]
    assert [query for query, answers in tasks if not answers & destructive and destroys(first(query))] == []


@pytest.mark.parametrize(
    ("query", "method"),
    [
        ("purge everything", "purgeAll"),
        ("how do I clear the whole cache?", "purgeAll"),
        ("remove a single file from the cache", "purgeSingleUrl"),
        ("is there a way to delete a backend", "deleteBackend"),
        ("our token leaked, revoke it", "revokeToken"),
        ("delete the header rule", "deleteHeaderObject"),
        ("turn off websockets", "disableProductWebsockets"),
    ],
)
def test_a_destructive_write_that_was_asked_for_comes_first(first, query, method):
    assert first(query).method == method
