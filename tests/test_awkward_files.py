"""Files that invite a misreading. `cases/` holds one of each kind, and the rest are made here."""

import gzip
import io
import json
import tracemalloc
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esco_compendium import UserError, load_taxonomy
from esco_compendium.io.records import Reading
from esco_compendium.io.rows import TITLE_COLUMNS, Layout, read_rows
from esco_compendium.io.tables import read_table

CASES = Path(__file__).parent / "cases"
FILES = CASES / "files"
LISTED = [json.loads(line) for line in (CASES / "files.jsonl").read_text().splitlines()]
REFUSED = {
    "preamble_names_the_column.csv": "lines 1 and 4",
    "notes_sheet_first.xlsx": "--sheet with one of 'Notes', 'Data'",
    "wrapper_has_a_title.json": "--sheet with one of 'jobs', '.'",
    "title_in_a_field_called_text.json": "--column with 'text' or 'description'",
}
SAMPLE = ("--taxonomy", "sample")


@pytest.mark.parametrize("case", LISTED, ids=[case["file"] for case in LISTED])
def test_a_listed_case(cli, case):
    run = cli(case["command"], "--input", FILES / case["file"], "--format", "jsonl", *case["options"])
    if case["file"] in REFUSED:
        assert case["or_refused"]
        run.refused(REFUSED[case["file"]])
    else:
        assert [line["text"] for line in run.lines] == case["texts"]


@pytest.mark.parametrize(
    ("file", "sheet"), [("notes_sheet_first.xlsx", "Data"), ("wrapper_has_a_title.json", "jobs")]
)
def test_the_remedy_that_a_refusal_names_works(cli, file, sheet):
    run = cli("title", "--input", FILES / file, "--sheet", sheet, "--format", "jsonl")
    assert [line["text"] for line in run.lines] == ["Chef", "Baker"]


def test_a_doubtful_row_is_named(cli, tmp_path):
    assert "line 3 of" in cli("title", "--input", FILES / "short_row.csv").err
    assert "row 2 of" in cli("title", "--input", FILES / "formula_without_value.xlsx").err
    run = cli("report", "--input", FILES / "totals_row.csv", "--output", tmp_path / "r.html", *SAMPLE)
    assert "4 adverts" in run.err and "1 row had no text" in run.err


def test_markup_neither_cuts_a_title_nor_hides_a_skill(cli, tmp_path):
    run = cli("title", "--input", FILES / "highlighted_titles.json", "--format", "jsonl")
    titles = ["Payroll Clerk", "Payroll Manager", "Forklift Operator", "Dental Nurse"]
    assert [line["title"] for line in run.lines] == titles
    (tmp_path / "skills.txt").write_text("C++\nC#\nSQL\nweld metal\nbake bread\n")
    options = "--taxonomy", tmp_path / "skills.txt", "--format", "jsonl"
    (line,) = cli("extract", "--input", FILES / "markdown_escaped.csv", *options).lines
    found = {result["label"]: result["evidence"] for result in line["results"]}
    assert found == {"C++": r"C\\+\\+", "C#": r"C\\#", "SQL": "SQL"}


def titles(path, content=None, **layout):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with read_rows(path, Layout(usual=TITLE_COLUMNS, **layout)) as rows:
        return [row.text for row in rows]


PIECES = st.sampled_from(
    ["title", "Position", "text", "Cook", ",", ";", "\t", "|", " | ", "\n", '"', " ", "{"]
)


@given(
    st.lists(st.lists(PIECES, min_size=1, max_size=9).map("".join), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.booleans(),
)
def test_no_cell_chooses_the_dialect(tmp_path, texts, separator, first):
    table = pd.DataFrame({"ref": range(len(texts)), "title": texts})
    content = table[["title", "ref"] if first else ["ref", "title"]].to_csv(sep=separator, index=False)
    assert titles(tmp_path / "a.csv", content) == texts


@pytest.mark.parametrize(
    "rows",
    [
        ["Nurse | Position | Leeds", "Cook | Nights | York"],
        ["Cook; Position; Leeds", "Baker"],
        ["Position", "Cook, nights"],
        ["Cook", "Title, Deeds Clerk", "Baker"],
    ],
)
def test_a_single_column_keeps_every_row(tmp_path, rows):
    assert titles(tmp_path / "a.csv", "\n".join(["title", *rows])) == rows


TWO = pd.DataFrame({"title": ["Chef", "Baker"], "town": ["Leeds", "York"]})
ROWS = TWO.to_dict("records")
SHAPES = {
    **{orient: TWO.to_json(orient=orient) for orient in ("columns", "index", "split", "table")},
    "lists by column": json.dumps(TWO.to_dict("list")),
    "rows as lists": json.dumps([list(TWO), *TWO.to_numpy().tolist()]),
    "deeply wrapped": json.dumps({"facets": [{"name": "x"}] * 3, "data": {"jobs": ROWS}}, indent=1),
    "a page on each line": "".join(json.dumps({"page": 1, "results": [row]}) + "\n" for row in ROWS),
    "indented objects in a row": "".join(json.dumps(row, indent=1) for row in ROWS),
    "wrapped texts": json.dumps({"jobs": ["Chef", "Baker"]}),
    "a graph": json.dumps(
        {"@graph": [{"@type": "WebPage", "title": "Jobs"}, *({"@type": "JobPosting"} | row for row in ROWS)]}
    ),
    "rows with titled lists": "".join(json.dumps(row | {"perks": [{"title": "Gym"}]}) + "\n" for row in ROWS),
}


@pytest.mark.parametrize("name", ["a.json", "a.txt"])
@pytest.mark.parametrize("shape", SHAPES)
def test_json_in_any_shape(tmp_path, shape, name):
    assert titles(tmp_path / name, SHAPES[shape]) == ["Chef", "Baker"]


def test_a_file_named_json_is_judged_as_json(tmp_path):
    assert titles(tmp_path / "a.json", f"```json\n{json.dumps(ROWS, indent=1)}\n```\n") == ["Chef", "Baker"]
    with pytest.raises(UserError, match="line 1 .* not valid JSON"):
        titles(tmp_path / "a.json", f"// exported in May\n{json.dumps(ROWS)}")


def test_nested_fields_have_dotted_names(tmp_path):
    rows = [{"job": {"title": "Chef", "duties": ["Cook", "Clean"]}}, {"job": None}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    (tmp_path / "a.json").write_text(json.dumps(rows))
    for file in ("a.parquet", "a.json"):
        assert titles(tmp_path / file, text="job.title") == ["Chef", ""]
        assert titles(tmp_path / file, text="job.duties") == ["Cook\nClean", ""]


def test_partition_columns_can_be_kept(cli, tmp_path):
    TWO.assign(town=["St Ives", "007"]).to_parquet(tmp_path / "parts", partition_cols=["town"])
    lines = cli("title", "--input", tmp_path / "parts", "--keep", "town", "--format", "jsonl").lines
    assert [(line["title"], line["town"]) for line in lines] == [("Baker", "007"), ("Chef", "St Ives")]


def test_like_sheets_give_the_first_and_say_so(tmp_path, caplog):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        TWO[:1].to_excel(book, sheet_name="May"), TWO[1:].to_excel(book, sheet_name="June")
    assert titles(tmp_path / "a.xlsx") == ["Chef"] and "'June'" in caplog.text
    assert titles(tmp_path / "a.xlsx", reading=Reading(sheet="June")) == ["Baker"]


def test_two_possible_columns_are_mentioned(cli, tmp_path):
    (tmp_path / "a.csv").write_text("position,title\nleft,Chef\n")
    run = cli("title", "--input", tmp_path / "a.csv", "--format", "jsonl")
    assert run.lines[0]["text"] == "Chef" and "'title'" in run.err and "'position'" in run.err


def test_encodings(cli, tmp_path, caplog):
    late = "title\n" + "Cook\n" * 300_000 + "Café Chef\n"
    assert titles(tmp_path / "a.csv", late.encode("cp1252"))[-1] == "Café Chef"
    caplog.clear()
    meta = '<meta charset="windows-1252">Café'
    assert titles(tmp_path / "a.csv", f"title\n{meta}\n") == [meta]
    assert titles(tmp_path / "a.csv", "title\nCook\n") == ["Cook"] and not caplog.text
    (tmp_path / "a.csv").write_bytes("title\nŚlusarz, Łódź\n".encode("cp1250"))
    arguments = "title", "--input", tmp_path / "a.csv", "--format", "jsonl"
    assert cli(*arguments, "--encoding", "cp1250").lines[0]["text"] == "Ślusarz, Łódź"
    cli(*arguments, "--encoding", "utf-8").refused("line 2", "--encoding")
    cli(*arguments, "--encoding", "klingon").refused("unknown encoding")


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_long_line_is_refused_before_it_is_read_whole(tmp_path):
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(b"a" * 150_000_000, 1))

    def read():
        with pytest.raises(UserError, match="line 1 .* over 200,000 characters"):
            titles(tmp_path / "a.txt.gz")

    assert peak_memory(read) < 100_000_000


def test_rows_with_differing_keys_do_not_each_get_every_column(tmp_path):
    content = "".join(json.dumps({"title": "Cook", f"key{n}": n}) + "\n" for n in range(3000))
    (tmp_path / "a.jsonl").write_text(content)
    assert (
        peak_memory(lambda: read_table(tmp_path / "a.jsonl", "title")) < 30_000_000
    )  # 3,000 ** 2 cells: 300 MB
    assert read_table(tmp_path / "a.jsonl", "title").rows[5]["key5"] == "5"


def test_an_own_vocabulary_names_its_columns_and_keeps_its_groups(cli, tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Nr", "Kompetenz", "group"],
        ["07", "weld metal", "Metalwork"],
        ["08", "bake bread", "Food"],
    ):
        book.active.append(row)
    book.save(path := tmp_path / "skills.xlsx")
    roles = "--taxonomy-column", "label=Kompetenz", "--taxonomy-column", "id=Nr"
    (line,) = cli("extract", "You will weld metal", "--taxonomy", path, *roles, "--format", "jsonl").lines
    assert [(r["uri"], r["label"], r["group"]) for r in line["results"]] == [
        ("07", "weld metal", "Metalwork")
    ]
    assert load_taxonomy(path, columns={"label": "Kompetenz"}).labels == ["weld metal", "bake bread"]
    cli("rank", "a", "--taxonomy", path, "--taxonomy-column", "colour=Nr").refused("unknown role")


@pytest.mark.parametrize("form", ["partitions", "wrapped JSON", "standard input"])
def test_other_commands_take_what_the_text_commands_take(cli, tmp_path, monkeypatch, form):
    table = pd.DataFrame({"text": ["Weld the tanks", "Milk the herd"], "label": ["weld metal", "milk cows"]})
    table.assign(year=2024).to_parquet(tmp_path / "parts", partition_cols=["year"])
    (tmp_path / "a.json").write_text(json.dumps({"rows": table.to_dict("records")}, indent=1))
    (tmp_path / "test.txt").write_text("Weld the tanks\nLay bricks\n")
    source = {"partitions": tmp_path / "parts", "wrapped JSON": tmp_path / "a.json"}.get(form, "-")

    def run(*arguments):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(table.to_csv(index=False).encode())))
        return cli(*arguments, *SAMPLE)

    scored = run("evaluate", "--benchmark", source, "--ledger", tmp_path / "l.jsonl", "--format", "csv")
    assert pd.read_csv(io.StringIO(scored.out))["mean"][0] > 0.6
    assert (
        "1 repeat a test text exactly" in run("audit", "--train", source, "--test", tmp_path / "test.txt").out
    )
    run("fit", "--input", source, "--output", tmp_path / "mine").refused("at least 10", "got 2")
