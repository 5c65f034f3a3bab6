"""Reads named columns from CSV, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from fastlymcpd.broker.errors import shown
from fastlymcpd.broker.files.directory import refused

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 20  # above the header
MAX_HEADER_LINES = 20
QUOTE_HINT = "A value that holds the separator, a quote or a line break must be in double quotes, with its own doubled."


def read_rows(name: str, text: str, columns: Sequence[str]) -> list[dict[str, str]]:
    """Raises CallError. The header is the first line that has every column, and that also settles the separator."""
    lines = io.StringIO(text, newline="").readlines()
    start, separator, header = _find_header(name, lines, columns)
    places = {column: header.index(_fold(column)) for column in columns}
    if repeated := [column for column in columns if header.count(_fold(column)) > 1]:
        raise refused(name, f"has two columns named {shown(repeated[0])}")
    width = max(place for place, title in enumerate(header) if title) + 1
    rows = []
    for number, cells in islice(_records(name, lines, start, separator), 1, None):
        if len(cells) <= max(places.values()) or any(cells[width:]):
            raise refused(name, f"has {width} columns in its header, and {len(cells)} on line {number}", QUOTE_HINT)
        rows.append({column: cells[place] for column, place in places.items()})
    return rows


def _fold(title: str) -> str:
    return " ".join(title.split()).casefold()


def _find_header(name: str, lines: list[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """How many lines are above it, the separator, and its titles. A title may hold line breaks."""
    for number in range(min(len(lines), MAX_TITLE_LINES + 1)):
        text = "".join(lines[number : number + MAX_HEADER_LINES])[: csv.field_size_limit()]
        for separator in SEPARATORS:
            cells = next(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True))
            header = list(map(_fold, cells))
            if all(_fold(column) in header for column in columns):
                return number, separator, header
    raise refused(
        name,
        f"has no header line with the columns {', '.join(map(shown, columns))}",
        "They are separated by commas, semicolons, tabs or bars. To see its first lines, read it with text().",
    )


def _records(name: str, lines: list[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not blank, trimmed, with the line on which it starts."""
    # The strict reader finds an unclosed quote, but would also refuse the spaces after a closed one.
    quoted = re.compile(rf'(?<![^{separator}\r\n]) *+("(?:[^"]++|"")*+") *+')
    text = io.StringIO(quoted.sub(r"\1", "".join(lines[start:])), newline="")
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise refused(name, f"is not valid CSV at line {number}: {error}", QUOTE_HINT) from None
