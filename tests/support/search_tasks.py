"""Measures search on the task lists: `python -m tests.support.search_tasks` prints a table.

`asked_unseen` is the list to quote: a model other than the vocabulary's writer reworded it from public threads, and
that writer never read it. Nor were the misses of the `held_out` lists ever read. The vocabulary is tuned on the
other lists. Any one of a task's methods counts, but not one that is named only under `similar`.
"""

import re
from pathlib import Path

from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.search.index import SearchIndex

DIRECTORY = Path(__file__).parents[1] / "catalog" / "search_tasks"
LISTS = (
    "asked_unseen",
    "asked_tuning",
    "chatty_tuning",
    "independent_held_out",
    "independent_tuning",
    "held_out",
    "tuning",
    "tuning_more",
)


def read_tasks(name):
    """Pairs of a query and the names of the methods that answer it."""
    lines = (DIRECTORY / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    split = (line.rpartition(" | ") for line in lines if not line.startswith("#"))
    return [(query, set(answers.split())) for query, _, answers in split]


def our_ranking(index):
    """A method that is only named under `similar` does not count as found."""
    return lambda query: [hit[0] for hit in index.search(query).hits]


def upstream_ranking(query):
    """fastly/mcp's substring scoring, over our catalog."""
    whole = query.strip().lower()
    pieces = re.split(r"[\s_./-]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", query.strip()).lower())
    tokens = [piece for piece in pieces if len(piece) >= 2]
    if whole not in tokens:
        tokens.append(whole)
    scored = []
    for operation in load_catalog().operations:
        method = operation.method.lower()
        weighted = [
            (30, operation.api_class.lower()),
            (20, operation.path.lower()),
            (10, operation.description.lower()),
            (5, operation.return_type.lower()),
            (5, "\n".join(param.name for param in operation.params).lower()),
        ]
        points = [
            (100 if token == method else 50 * (token in method)) + sum(n for n, text in weighted if token in text)
            for token in tokens
        ]
        if score := sum(points) + (25 * len(tokens) if len(tokens) > 1 and all(points) else 0):
            scored.append((method != whole, -score, len(scored), operation))
    return [entry[-1] for entry in sorted(scored)]


def share_found(ranking, tasks, top):
    found = [any(answers & {each.method, each.name} for each in ranking(query)[:top]) for query, answers in tasks]
    return sum(found) / len(found)


def main():
    ours = our_ranking(SearchIndex(load_catalog()))
    print("| List | Tasks | Top 5 | First | fastly/mcp's scoring: top 5 | First |\n|---|---|---|---|---|---|")
    for name in LISTS:
        tasks = read_tasks(name)
        shares = [share_found(ranking, tasks, top) for ranking in (ours, upstream_ranking) for top in (5, 1)]
        print(f"| `{name}` | {len(tasks)} | {' | '.join(f'{share:.1%}' for share in shares)} |")


if __name__ == "__main__":
    main()
