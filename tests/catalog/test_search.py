import pytest

from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.search.index import SearchIndex
from fastlymcpd.catalog.search.query import MAX_PHRASE_WORDS, read_query
from fastlymcpd.catalog.search.vocabulary import Intent, load_vocabulary
from fastlymcpd.catalog.words import assign, words
from tests.support.search_tasks import LISTS, our_ranking, read_tasks, share_found, upstream_ranking

CATALOG = load_catalog()
VOCABULARY = load_vocabulary()


@pytest.fixture(scope="module")
def index():
    return SearchIndex(CATALOG)


@pytest.fixture
def top(index):
    return lambda query, count=5: [hit[0].method for hit in index.search(query).hits[:count]]


@pytest.mark.parametrize("name", LISTS)
def test_nine_tasks_in_ten_have_their_method_in_the_top_five(index, name):
    # Only the share is compared, so that a failure does not show which held-out tasks missed.
    share = share_found(our_ranking(index), read_tasks(name), 5)
    assert share >= 0.9


@pytest.mark.slow
def test_it_beats_upstreams_scoring(index):
    tasks = read_tasks("held_out")
    ours, theirs = (share_found(ranking, tasks, 5) for ranking in (our_ranking(index), upstream_ranking))
    assert ours > theirs > 0


def test_upstreams_two_expectations_hold_for_both_scorings(index):
    for ranking in our_ranking(index), upstream_ranking:
        assert ranking("blocked requests")[0].method == "searchWorkspaceRequests"
        assert "listWorkspaceRules" in [operation.method for operation in ranking("ngwaf rules")[:10]]


def test_tasks_name_real_methods_and_no_held_out_task_is_tuned_on():
    known = {name for operation in CATALOG.methods for name in (operation.method, operation.name)}
    tasks = [task for name in LISTS for task in read_tasks(name)]
    assert {answer for _, answers in tasks for answer in answers} <= known
    assert len({query.lower() for query, _ in tasks}) == len(tasks)


@pytest.mark.slow
def test_every_operation_comes_first_by_name_and_by_path(index):
    for operation in CATALOG.operations:
        assert index.search(operation.name).hits[0] == [operation]
        assert index.search(operation.method).hits[0][0].method == operation.method
        assert index.search(f"{operation.verb} {operation.path}").hits[0] == [operation]


def test_every_class_lists_its_methods_first(index):
    for api_class in CATALOG.classes:
        methods = {operation for operation in CATALOG.methods if operation.api_class == api_class}
        assert {hit[0] for hit in index.search(api_class).hits[: len(methods)]} == methods


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("LISTBACKENDS", "listBackends"),
        ("list_backends", "listBackends"),
        ("backendApi.getBackend({ service_id: 'x' })", "getBackend"),
        ("await new Fastly.BackendApi().deleteBackend()", "deleteBackend"),
        ("`purgeAllWithHttpInfo`", "purgeAll"),
        ("listBack", "listBackends"),
        ("service", "listServices"),
        ("/service/7i6HN3TK9wS159v2gPAZ8A/version/3/backend", "listBackends"),
        ("post service/:id/version/:n/backend", "createBackend"),
        ("https://api.fastly.com/tokens/self?x=1", "getTokenCurrent"),
        ("/service/search", "searchService"),
        ("new config store", "createConfigStore"),
        ("roll back to the previous version", "activateServiceVersion"),
        ("who deleted the backend", "listEvents"),
        ("block 192.0.2.1", "createAclEntry"),
        ("turn the WAF off", "disableProductNgwaf"),
        ("create a Loggly endpoint", "createLogLoggly"),
        ("remove the OpenStack endpoint", "deleteLogOpenstack"),
        ("delete dictonary", "deleteDictionary"),
        ("delete healthch", "deleteHealthcheck"),
        ("update my responseobject", "updateResponseObject"),
    ],
)
def test_first_result(top, query, first):
    assert top(query, 1) == [first]


@pytest.mark.parametrize(
    ("query", "intent"),
    [
        ("backends", Intent.UNSTATED),
        ("is there a way to remove a domain", Intent.DELETE),
        ("which version did we activate", Intent.READ),
        ("how do I go about deleting a condition", Intent.DELETE),
        ("backend read error, increase the timeout", Intent.UPDATE),
        ("the block list", Intent.UNSTATED),
        ("bookmark this service", Intent.WRITE),
        ("switch brotli on", Intent.ENABLE),
    ],
)
def test_intent(query, intent):
    assert read_query(query, VOCABULARY).intent is intent


def test_a_family_takes_one_result_unless_its_members_are_named(index, top):
    creating = [hit for hit in index.search("add a logging endpoint").hits if hit[0].method.startswith("createLog")]
    assert [len(hit) for hit in creating] == [28]
    assert set(top("send logs to datadog or splunk", 2)) == {"createLogDatadog", "createLogSplunk"}


def test_the_compression_advisor_is_not_offered_for_every_analysis(top):
    assert "analyze" not in top("analyze logs", 3) + top("analyze traffic", 3)


def test_a_bare_verb_finds_its_kind_and_nonsense_finds_nothing(top):
    assert [method[:6] for method in top("delete")] == ["delete"] * 5
    assert top("xyzzy plugh") == top("the") == []


def test_every_pattern_of_the_vocabulary_fits_something():
    methods, names = zip(*((operation.method, operation.name) for operation in CATALOG.methods), strict=True)
    for patterns, candidates in [
        ([*VOCABULARY.class_names, *VOCABULARY.everyday], CATALOG.classes),
        (VOCABULARY.method_names, methods),
        ([*VOCABULARY.rare, *VOCABULARY.families], names),
    ]:
        fitted = assign({pattern: [pattern] for pattern in patterns}, candidates)
        assert {pattern for found in fitted.values() for pattern in found} == set(patterns)


def test_every_phrase_is_written_as_queries_are_read():
    phrases = [*VOCABULARY.ignored, *VOCABULARY.intents, *VOCABULARY.question_openers, *VOCABULARY.synonyms]
    assert [
        phrase for phrase in phrases if " ".join(words(phrase)) != phrase or len(phrase.split()) > MAX_PHRASE_WORDS
    ] == []
    assert VOCABULARY.plain_verbs <= VOCABULARY.intents.keys()
