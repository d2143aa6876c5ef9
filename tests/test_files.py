"""Files as people save them, in and out."""

import csv
import gzip
import io
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esco_compendium.io.rows import Layout, Row, read_rows
from esco_compendium.io.writers import WRITERS
from esco_compendium.support.errors import UserError

ROWS = [("007", "Weld, grind; polish"), ("NA", 'Run the "café"\nat night'), ("3", ""), ("1e3", "NA")]


def as_csv(rows=ROWS, header=("id", "text"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue()


def read(path, content, column="text", id_column="id"):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with read_rows(str(path), Layout(column, id_column)) as rows:
        return [(row.id, row.text) for row in rows]


def saved_by_pandas(method, **options):
    stream = io.BytesIO()
    getattr(pd.DataFrame(ROWS, columns=["id", "text"]), method)(stream, **options)
    return stream.getvalue()


SAVED = {
    "clean": as_csv(),
    "semicolons": as_csv(delimiter=";"),
    "tabs": as_csv(delimiter="\t"),
    "a hint for Excel": "sep=;\r\n" + as_csv(delimiter=";"),
    "a byte-order mark": as_csv().encode("utf-8-sig"),
    "UTF-16": as_csv().encode("utf-16"),
    "UTF-16 without a mark": as_csv().encode("utf-16-be"),
    "Windows-1252": as_csv().encode("cp1252"),
    "old Mac line ends": as_csv(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "a title": "Adverts, May; all regions\n\n" + as_csv(),
    "a title that is a column's name": "Text\n" + as_csv(),
    "a Markdown fence": f"```csv\n{as_csv()}```\n",
    "empty rows": as_csv([ROWS[0], (), ("", ""), *ROWS[1:], ()]),
    "another header": as_csv(header=(" ID", "Text ")),
    "gzip": gzip.compress(as_csv().encode(), mtime=0),
    "Excel": saved_by_pandas("to_excel", index=False, startrow=2, startcol=1),
    "Parquet": saved_by_pandas("to_parquet"),
    "JSON Lines": saved_by_pandas("to_json", orient="records", lines=True),
    "a JSON array": saved_by_pandas("to_json", orient="records", indent=1),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_file_gives_the_clean_files_rows(tmp_path, form):
    assert read(tmp_path / "adverts.csv", SAVED[form]) == ROWS


cells = st.text(st.characters(codec="utf-8", exclude_characters="\0\r"), max_size=30)


@given(
    st.lists(cells, min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_text_survives_any_dialect(tmp_path, texts, separator, encoding):
    rows = [(f"0{number}", text) for number, text in enumerate(texts)]
    assert read(tmp_path / "a.csv", as_csv(rows, delimiter=separator).encode(encoding)) == rows


def test_lines_keep_their_blanks_and_commas(tmp_path):
    assert read(tmp_path / "a.txt", "Weld, grind\r\n\r\nCook", None, None) == [
        (1, "Weld, grind"),
        (2, ""),
        (3, "Cook"),
    ]
    assert read(tmp_path / "a.csv", 'text\nWeld, grind\n\n"Cook, bake"\n\n', None, None) == [
        (1, "Weld, grind"),
        (2, ""),
        (3, "Cook, bake"),
    ]


def test_an_excel_id_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this file"])
    sheet = book.create_sheet()
    sheet.append(["id", "text"]), sheet.append([7, "Weld"]), sheet.append([8.0, "Cook"])
    sheet["A2"].number_format = "000"
    book.save(stream := io.BytesIO())
    assert read(tmp_path / "a.xlsx", stream.getvalue()) == [("007", "Weld"), ("8", "Cook")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('id,text\n1,"Weld\n2,Cook\n', "line 2 .* quotation marks"),
        ("id,text\n1,Weld\n2,Cook, bake\n", "line 3 .* 3 cells"),
        ("id,words\n1,Weld\n", "no column 'text'; its columns are 'id', 'words'"),
        ("id,text,text\n1,a,b\n", "2 columns called 'text'"),
        ("id,text\n1,café\n".encode() + "2,café\n".encode("cp1252"), "line 3 .* not valid UTF-8"),
        ('{"id": 1, "text": "a"}\n{"id": 2,\n', "line 2 .* not valid JSON"),
        (b"\x89PNG\0\0\0\1" + bytes(range(256)), "not a text file"),
        (b"PK\x03\x04 half a workbook", "not a readable Excel"),
        (b"PAR1 half a table", "not a readable Parquet"),
        (SAVED["gzip"][:-12], "cannot read"),
        ("", "is empty"),
    ],
    ids=range(11),
)
def test_a_broken_file_names_its_fault(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path / "a.csv", content)


def written(format, text):
    answers = [(Row("007", text), [{"rank": 1, "score": -0.5}]), (Row("NA", ""), [])]
    WRITERS[format](answers, {"id": str, "text": str, "rank": int, "score": float}, stream := io.BytesIO())
    return stream.getvalue()


@given(cells)
def test_jsonl_and_parquet_return_any_text_exactly(text):
    assert [json.loads(line)["text"] for line in written("jsonl", text).decode().splitlines()] == [text, ""]
    table = pd.read_parquet(io.BytesIO(written("parquet", text)))
    assert (
        list(table["text"]) == [text, ""] and list(table["id"]) == ["007", "NA"] and table["rank"].isna()[1]
    )


@pytest.mark.parametrize("text", ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "\t=1"])
def test_a_formula_stays_text(text):
    rows = list(csv.reader(io.StringIO(written("csv", text).decode())))
    assert rows[1:] == [["007", "'" + text, "1", "-0.5"], ["NA", "", "", ""]]
    cell = openpyxl.load_workbook(io.BytesIO(written("xlsx", text))).active["B2"]
    assert (cell.value, cell.data_type) == (text, "s")


def test_the_table_passes_no_control_characters_to_a_terminal():
    assert written("table", "a\x1b[2Jb").startswith(b"[007] a[2Jb\n")
