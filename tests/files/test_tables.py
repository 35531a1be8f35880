import csv
import io

import pytest

from anyview.errors import InputError
from anyview.files.tables import format_table, read_table


def read(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, ("file", "label"), **options)


@pytest.mark.parametrize(
    "text",
    [
        'file,label\na.png,"tabby, cat"\nb.png,7\n',
        "\ufeffFile;LABEL\r\na.png;tabby, cat\r\nb.png;7\r\n",
        "label\tnote\tfile\ntabby, cat\tx\ta.png\n7\t\tb.png",
        'Photos, March\n\n,,\n file , label ,\na.png, "tabby, cat",\n,,\n\n b.png ,7,\n',
        "sep=;\nfile;label\ra.png;tabby, cat\rb.png;7\r",
    ],
)
def test_spreadsheet_forms_read_alike(tmp_path, text):
    rows = read(tmp_path, text)
    assert [(r["file"], r["label"]) for r in rows] == [("a.png", "tabby, cat"), ("b.png", "7")]


def test_aliases_optional_columns_and_line_numbers(tmp_path):
    text = "title\nFile_Name,label,true\n\na.png,1,2\nb.png,3\n"
    rows = read(
        tmp_path, text, optional=["true", "x"], aliases={"file name": "file", "true": "label"}
    )
    assert [(r.line, r["file"], r["label"], r["true"], r["x"]) for r in rows] == [
        (4, "a.png", "1", "2", ""),
        (5, "b.png", "3", "", ""),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.png,1\n", "no header row"),
        ("file,label\n", "no rows"),
        ("file,label\na.png,1\nb.png,\n", "line 3 has no label"),
        ("file,label\na.png,tabby, cat\n", "line 2 has more cells"),
        ("file,label,Label\na.png,1,2\n", "two columns"),
        ("file,label\né.png,1\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read(tmp_path, content)


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    names = ["=cmd()", "+1", "-x", "@sum", 'say "hi", twice']
    text = format_table([{"file": name, "label": -1.5} for name in names])
    written = list(csv.reader(io.StringIO(text)))[1:]
    assert [row[0] for row in written] == ["'=cmd()", "'+1", "'-x", "'@sum", names[-1]]
    assert {row[1] for row in written} == {"-1.5"}
    assert [row["file"] for row in read(tmp_path, text)] == names
