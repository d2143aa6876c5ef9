import json
from dataclasses import replace

import pandas as pd
import pytest

from esco_compendium.benchmarks import Benchmark, Query, labelled_queries, read_beir, taxonomy_derived
from esco_compendium.suite import GRADED, Suite, query_profile
from esco_compendium.support.errors import UserError
from esco_compendium.support.settings import home
from esco_compendium.taxonomy import Concept, Taxonomy
from esco_compendium.text.words import normalise

TRADES = home() / "data/sample/beir/trades"


def test_rows_become_queries_by_the_official_protocol(suite):
    rows = [
        ("Weld. ", "weld metal "),
        ("Weld.", "weld metal"),
        ("Weld.", "C#"),
        ("Weld.", "UNK"),
        ("Hi", "UNDERSPECIFIED"),
    ]
    (query,) = labelled_queries([(*row, "") for row in rows], suite.taxonomy, "rows")
    assert query.text == "Weld." and {suite.taxonomy.labels[c] for c in query.labels} == {"weld metal", "C#"}
    with pytest.raises(UserError, match="'juggle', which is not in the taxonomy"):
        labelled_queries([("Juggle", "juggle", "")], suite.taxonomy, "rows")


def test_taxonomy_derived_grades():
    broader = {"gold": ["parent"], "child": ["gold"], "sibling": ["parent"], "cousin": ["aunt"]}
    broader |= {"parent": ["top"], "aunt": ["top"], "stranger": ["elsewhere"]}
    names = ["gold", "parent", "child", "sibling", "cousin", "stranger"]
    taxonomy = Taxonomy("t", [Concept(name, name) for name in names], broader)
    derived = taxonomy_derived(Benchmark("b", "fit", "us", taxonomy, [Query("1", "text", {0: 4}, "g")]))
    assert derived.grades.tolist() == [[4, 3, 3, 2, 1, 0]] and "taxonomy-derived" in derived.name


def test_held_out_labels_are_in_no_index_and_no_fitting_set(suite):
    lookup, held_out = suite.also_report
    assert lookup.texts == held_out.texts
    assert query_profile(lookup)["exact label hits"] == 1 and query_profile(held_out)["exact label hits"] == 0
    for benchmark in suite.fit:
        assert not set(map(normalise, held_out.texts)) & set(
            map(normalise, benchmark.taxonomy.names + benchmark.texts)
        )


def as_hub_repository(folder):
    """The sample's trades set, laid out as the official graded sets are on Hugging Face."""
    tables = {("corpus", "corpus"): pd.read_json(TRADES / "corpus.jsonl", lines=True)}
    for split in ("validation", "test"):
        tables["queries", split] = pd.read_json(TRADES / "queries.jsonl", lines=True)
        tables["qrels", split] = pd.read_csv(TRADES / f"qrels/{split}.tsv", sep="\t")
    configs = {}
    for (part, split), table in tables.items():
        (folder / part).mkdir(parents=True, exist_ok=True)
        table.to_parquet(folder / part / f"{split}-00000-of-00001.parquet")
        configs.setdefault(part, []).append({"split": split, "path": f"{part}/{split}-*"})
    card = {"configs": [{"config_name": part, "data_files": files} for part, files in configs.items()]}
    (folder / "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")
    return folder


def test_both_beir_layouts_and_the_hub_client_agree(tmp_path):
    from esco_compendium.io.beir import _hub_tables, _local_tables

    classic, hub = read_beir(TRADES, "test"), read_beir(as_hub_repository(tmp_path), "test")
    assert classic.key == hub.key and len(hub) == 20 and hub.role == "report"
    assert (
        _hub_tables(str(tmp_path), "qrels", "test")[0].rows == _local_tables(TRADES, "qrels", "test")[0].rows
    )


def test_the_paper_profile_reads_graded_sets_and_no_public_labels(tmp_path, settings, monkeypatch):
    for name in GRADED.values():
        as_hub_repository(tmp_path / name.split("/")[1])
    monkeypatch.setattr("esco_compendium.suite.fetch", lambda file: pytest.fail(f"touched {file}"))
    paper = Suite(replace(settings.profile("paper"), taxonomy="sample", graded_folder=str(tmp_path)))
    assert [len(b) for b in paper.fit] == [40] * 4 and [len(b) for b in paper.report] == [20] * 5
    assert set(paper.fit[0].grades.ravel()) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize(
    ("row", "cause"),
    [("q\ta\t7", "grade '7'"), ("nobody\ta\t1", "query 'nobody'"), ("q\tz\t1", "'z', which is not")],
)
def test_bad_qrels_are_refused(tmp_path, row, cause):
    (tmp_path / "corpus.jsonl").write_text('{"_id": "a", "title": "weld", "text": ""}')
    (tmp_path / "queries.jsonl").write_text('{"_id": "q", "text": "Weld"}')
    (tmp_path / "qrels.tsv").write_text(f"query-id\tcorpus-id\tscore\n{row}\n")
    with pytest.raises(UserError, match=cause):
        read_beir(tmp_path, "test")
