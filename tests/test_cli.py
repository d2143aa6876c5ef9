import json
import subprocess
import sys

import pandas as pd
import pytest

SAMPLE = ("--taxonomy", "sample")


def in_a_new_process(*arguments, stdin=""):
    """The command's output, and the libraries that it imported."""
    code = "import sys; from esco_compendium.cli.main import main\n"
    code += "try: main()\nfinally: print(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], input=stdin, capture_output=True, text=True, check=True
    )
    return done.stdout, set(done.stderr.split())


def test_rank_reads_standard_input_and_serves_without_torch():
    out, imported = in_a_new_process(
        "rank", "--input", "-", "--format", "jsonl", "--top", "2", *SAMPLE, stdin="Weld steel tanks\n\nc#\n"
    )
    first, empty, last = map(json.loads, out.splitlines())
    assert list(first) == ["id", "text", "results"] and empty == {"id": 2, "text": "", "results": []}
    assert list(first["results"][0]) == ["rank", "uri", "label", "score", "evidence"]
    assert [line["results"][0]["label"] for line in (first, last)] == ["weld metal", "C#"]
    assert "onnxruntime" in imported and not imported & {
        "torch",
        "transformers",
        "nbdev",
        "papermill",
        "IPython",
    }


def test_help_imports_nothing_heavy():
    out, imported = in_a_new_process("--help")
    assert "reproduce" in out and not imported & {"numpy", "pandas"}


def test_the_default_format_is_a_table(cli):
    lines = cli("rank", "Weld steel tanks", " ", "--top", "1", *SAMPLE).out.splitlines()
    assert lines[0] == "[1] Weld steel tanks" and lines[1].split() == ["rank", "label", "score", "evidence"]
    assert "weld metal" in lines[2] and lines[-1] == "(no results)"


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_table_in_and_a_table_out(cli, tmp_path, suffix):
    (tmp_path / "in.csv").write_text("ref;Advert;town\n007;Milk the cows;NA\n008;;Leeds\n")
    output = tmp_path / f"out.{suffix}"
    run = cli(
        "rank",
        "--input",
        tmp_path / "in.csv",
        "--column",
        "advert",
        "--id-column",
        "ref",
        "--keep",
        "town",
        "--output",
        output,
        "--top",
        2,
        *SAMPLE,
    )
    read = {"csv": pd.read_csv, "xlsx": pd.read_excel}.get(suffix)
    table = (
        read(output, dtype=str, keep_default_na=False)
        if read
        else pd.read_parquet(output).fillna({"label": ""})
    )
    assert (run.status, run.out) == (0, "")
    assert list(table["id"]) == ["007", "007", "008"] and list(table["town"]) == ["NA", "NA", "Leeds"]
    assert table["label"][0] == "milk cows" and table["label"][2] == ""


def test_a_failed_run_leaves_the_old_output(cli, tmp_path):
    (tmp_path / "in.csv").write_text("id,text\n" + "1,weld\n" * 200 + "2,too,many\n")
    (tmp_path / "out.csv").write_text("old")
    cli("rank", "--input", tmp_path / "in.csv", "--output", tmp_path / "out.csv", *SAMPLE).refused("line 202")
    assert (tmp_path / "out.csv").read_text() == "old" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "required"),
        ("rank", "nothing to read"),
        ("rank a --input in.csv", "not both"),
        ("rank a --top 0", "at least 1"),
        ("rank a --format yaml", "invalid choice"),
        ("rank a --output out.docx", "--format"),
        ("rank a --taxonomy nowhere", "no taxonomy at nowhere"),
        ("rank a --taxonomy sample --system nothing", "unknown system"),
        ("rank a --taxonomy sample --system .", "not a stored system"),
        ("rank a --taxonomy sample --output .", "directory"),
        ("rank --input absent.txt", "cannot read absent.txt"),
        ("rank --input in.csv", "--column with one of 'a', 'label'"),
        ("rank --input in.csv --column a --keep label", "--keep LABEL"),
        ("rank --input in.csv --column a --output in.csv", "is the input"),
    ],
)
def test_a_mistake_exits_2_with_one_line(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text("a,label\nweld,x\n")
    run = cli(*arguments.split())
    run.refused(cause)
    assert run.err.count("\n") == 1 and run.out == ""
