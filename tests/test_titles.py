"""Job titles: the rules, the tree, the scores and the commands. Expected titles are model-labelled."""

import math
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_fscore_support

from esco_compendium import job_title
from esco_compendium.text.titles import without_details
from esco_compendium.titles.spans import Marked, TitleCorpus, by_c_value, span_scores
from esco_compendium.titles.taggers import longest_run
from esco_compendium.titles.tree import Posting, TitleTree, by_ratio


@pytest.mark.parametrize(
    ("written", "title"),
    [
        ("Senior HR Manager at Northgate Foods", "HR Manager"),
        ("URGENT! FORKLIFT DRIVER - NIGHT SHIFT - £13.50/hr", "FORKLIFT DRIVER"),
        ("Leeds | Part-Time Dental Nurse (maternity cover)", "Dental Nurse"),
        ("Software Engineer III, Payments", "Software Engineer"),
        ("Cashier / Shelf Stacker", "Cashier"),
        ("Health and Safety Officer Manchester", "Health and Safety Officer"),
        ("Director of Nursing in Hull", "Director of Nursing"),
        ("We are looking for a Sommelier", "Sommelier"),
        ("Sr. C# Developer (m/f/d)", "C# Developer"),
        ("Senior Care Assistant", "Senior Care Assistant"),
        ("Remote Sensing Technician - Remote", "Remote Sensing Technician"),
        ("Line\u00a0Cook\u00a0-\u00a0Hull", "Line\u00a0Cook"),
        ("Apply now and join us!", ""),
        ("", ""),
        ("12345 ???", ""),
    ],
)
def test_the_job_title_is_found_as_written(written, title):
    assert job_title(written) == title


@given(
    st.text(max_size=60)
    | st.lists(st.sampled_from(["Senior", "cook", "(", "-", "of", "\u00a0", "II", "at", "/"])).map(" ".join)
)
def test_a_title_is_a_piece_of_its_text_and_cleaning_leaves_something(text):
    assert job_title(text) in text
    assert bool(without_details(text, set())) == bool(text)


phrases = st.lists(st.sampled_from("abc"), min_size=1, max_size=5).map(" ".join)


@given(st.lists(st.tuples(phrases, st.sampled_from("xy")), min_size=1, max_size=25), st.booleans())
def test_the_ratio_and_both_rules_match_their_definitions(rows, once):
    tree = TitleTree.of((Posting(*row) for row in rows), once)
    titles = [title for title, _ in (set(rows) if once else rows)]
    ratio = {t: titles.count(t) / sum(f" {t} " in f" {other} " for other in titles) for t in titles}
    assert {title: tree.ratio(title) for title in titles} == ratio
    for title in titles:
        fitting = [t for t in ratio if f" {t} " in f" {title} " and 0.1 < ratio[t] < 0.7]
        for rule, worth in {"highest": ratio.get, "closest": len}.items():
            found = " ".join(title.split()[slice(*by_ratio(tree, 0.1, 0.7, rule).span(title.split()))])
            assert worth(found) == max(map(worth, fitting)) if fitting else found == title


def test_the_c_value_discounts_a_nested_term():
    tree = TitleTree(Counter({"soft contact lens": 6, "contact lens": 5, "hard contact lens": 8}), Counter())
    trie = by_c_value(tree).trie
    assert trie["contact"]["lens"][""] == 19 - (6 + 8) / 2
    assert trie["hard"]["contact"]["lens"][""] == pytest.approx(8 * math.log2(3))
    assert "" not in trie["soft"]["contact"]  # it never occurs outside its one holder


def test_token_scores_match_scikit_learn():
    titles = [
        Marked("", list("abcd"), (1, 3)),
        Marked("", list("bce"), (0, 2)),
        Marked("", list("xy"), (1, 2)),
    ]
    spans = [(1, 3), (1, 3), (0, 1)]
    gold, found = (
        [
            start <= n < end
            for title, (start, end) in zip(titles, own, strict=True)
            for n in range(len(title.tokens))
        ]
        for own in ([title.span for title in titles], spans)
    )
    scores, expected = (
        span_scores(titles, spans),
        precision_recall_fscore_support(gold, found, average="binary"),
    )
    assert [scores[f"micro {name}"] for name in ("precision", "recall", "F1")] == pytest.approx(expected[:3])
    assert (scores["micro accuracy"], scores["macro accuracy"]) == pytest.approx((1 / 3, 1 / 4))


def test_no_test_title_includes_a_training_title_or_lies_in_one(settings):
    corpus = TitleCorpus(settings.profile("sample"))
    test, train = (
        {name for name, own in corpus.part_of.items() if own == part} for part in ("test", "train")
    )
    assert test and not any(f" {a} " in f" {b} " or f" {b} " in f" {a} " for a in test for b in train)
    assert not any(f" {name} " in f" {' '.join(t.tokens)} " for t in corpus.parts["train"] for name in test)
    assert any("drone" in title.tokens for title in corpus.parts["background"])


def test_the_longest_tagged_run_wins():
    assert [longest_run(tags) for tags in ("OBIOB", "BOBII", "BIBII", "OO")] == [
        (1, 3),
        (2, 5),
        (2, 5),
        (0, 2),
    ]


def test_title_answers_each_row_with_no_data_or_model(cli, tmp_path, empty_cache, monkeypatch):
    monkeypatch.delenv("ESCO_COMPENDIUM_MIRROR", raising=False)
    (tmp_path / "in.csv").write_text("id,Job Title\n007,Senior Cook (nights)\n008,\n")
    assert cli("title", "--input", tmp_path / "in.csv", "--id-column", "id", "--format", "jsonl").lines == [
        {"id": "007", "text": "Senior Cook (nights)", "title": "Cook"},
        {"id": "008", "text": "", "title": ""},
    ]
    assert not empty_cache.exists()


def test_discover_counts_employers_and_skips_what_the_taxonomy_has(cli, tmp_path):
    rows = [
        (f"{before}Drone Pilot{after}", firm)
        for before, after, firm in [("", "", "A"), ("Senior ", "", "B"), ("", ", Hull", "C")] * 2
    ]
    rows += [("Sandwich Artist", "D")] * 50 + [
        (title, firm) for title in ("Welders", "Brick Layer", "Apply now") for firm in "ABCD"
    ]
    pd.DataFrame(rows, columns=["title", "Company"]).to_csv(tmp_path / "in.csv", index=False)
    (line,) = cli(
        "discover", "--input", tmp_path / "in.csv", "--taxonomy", "sample", "--format", "jsonl"
    ).lines
    assert (line["title"], line["employers"], line["postings"]) == ("Drone Pilot", 3, 6)
    assert "Drone Pilot, Hull" in line["examples"] and line["uri"].startswith("http")
    for form in ("csv", "table", "xlsx", "parquet"):
        run = cli(
            "discover",
            "--input",
            tmp_path / "in.csv",
            "--taxonomy",
            "sample",
            "--min-employers",
            9,
            "--format",
            form,
            "--output",
            tmp_path / "o",
        )
        assert run.status == 0 and "0 new job titles" in run.err
