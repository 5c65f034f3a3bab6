import pytest

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.files.directory import decode_text
from fastlymcpd.broker.files.table import read_rows

CLEAN = 'from,to\n/é,/b\n"/c,d","/e?""f"";g"\n'
ROWS = [{"from": "/é", "to": "/b"}, {"from": "/c,d", "to": '/e?"f";g'}]


def rows(data):
    return read_rows("r.csv", decode_text("r.csv", data if isinstance(data, bytes) else data.encode()), ["from", "to"])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \n"),
        CLEAN.rstrip(),
        'sep=;\r\nFrom;To\r\n/é;/b\r\n/c,d;"/e?""f"";g"\r\n',
        'from\tto\n/é\t/b\n/c,d\t"/e?""f"";g"\n',
        'Redirects,,\n\n"from", "to" ,\n /é , /b,\n,,\n"/c,d", "/e?""f"";g",\n',
        'from,to,"seen\nby, and when"\r\n/é,/b,\r\n"/c,d","/e?""f"";g",\r\n',
        'from,"seen\nby",to\r\n/é,,/b\r\n"/c,d",,"/e?""f"";g"\r\n',
        'note,to,from\n"two\nlines",/b,/é\n,"/e?""f"";g","/c,d"\n',
    ],
)
def test_a_sheet_gives_the_same_rows_however_it_was_saved(text):
    assert rows(text) == ROWS


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8 text, at line 2"),
        (CLEAN.encode("utf-16"), "not UTF-8 text"),
        ("from,to\n/a,/b\n".encode("utf-16-le"), "as UTF-16 does"),
        ("/a,/b\n", "no header line with the columns `from`, `to`"),
        ("", "no header line"),
        ("from,to,to\n/a,/b,/c\n", "two columns named `to`"),
        ("from,to\n/a,/b\n/c,d,/e\n", "2 columns in its header, and 3 on line 3"),
        ('from,to,"note\n/a,/b\n', "not valid CSV at line 1"),
        ("from,to\n\n/a\n", "and 1 on line 3"),
        ('from,to\n/a,/b\n/c,"/d\n/e,/f\n', "not valid CSV at line 3"),
    ],
)
def test_anything_else_is_refused_with_its_cause(data, cause):
    with pytest.raises(CallError, match=cause):
        rows(data)
