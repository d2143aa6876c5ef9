"""Whole adverts. Expected skills are model-labelled."""

import html

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esco_compendium import SkillRanker, UserError
from esco_compendium.adverts.extraction import named_in
from esco_compendium.adverts.fitting import Labelled, Lessons, f1_by_task, tallies
from esco_compendium.labels.files import MENTION_ROLES
from esco_compendium.taxonomy import Concept, Taxonomy
from esco_compendium.text.language import seems_foreign
from esco_compendium.text.sentences import split
from esco_compendium.text.words import WORD


@pytest.fixture(scope="module")
def ranker():
    return SkillRanker.load(taxonomy="sample")


@pytest.mark.parametrize(
    ("advert", "sentences"),
    [
        (
            "Weld tanks, e.g. Steel ones. Use Node.js! Cook.",
            ["Weld tanks, e.g. Steel ones.", "Use Node.js!", "Cook."],
        ),
        ("Duties: • weld • cook * bake - Drive a van", ["weld", "cook", "bake", "Drive a van"]),
        ("Use PowerPointMust drive.Cook too", ["Use PowerPoint", "Must drive.", "Cook too"]),
        (
            "<ul><li>R&amp;D in <b>Py</b>thon</li><li>Cook</li></ul><script>weld()</script>",
            ["R&D in Python", "Cook"],
        ),
        ("&lt;p&gt;Weld &amp;amp; cook&lt;/p&gt;", ["Weld & cook"]),
        ("<ORGANIZATION> needs <2 years or >5", ["needs <2 years or >5"]),
        (f"{'so ' * 20}lead a\nteam\n- cook", [f"{'so ' * 20}lead a team", "cook"]),
        ("Escape <script> tags. Cook", ["Escape <script> tags.", "Cook"]),
        ("<b>Job Description</b>You write job descriptions", ["You write job descriptions"]),
        (" \n--- 123 \n", []),
    ],
)
def test_an_advert_is_split(advert, sentences):
    assert [sentence.text for sentence in split(advert)] == sentences


pieces = st.sampled_from(
    ["weld", "Cook", "café", "<li>", "<b>", "&amp;", "&eacute;", ". ", ", ", " ", " ", "\n", "•", "😀"]
)


@given(st.lists(pieces, max_size=40).map("".join))
def test_every_character_is_traced_to_its_place(advert):
    for sentence in split(advert):
        for place, character in enumerate(sentence.text):
            assert (
                html.unescape(advert[slice(*sentence.origin(place, place + 1))]) == character
                or character == " "
            )


@given(st.lists(st.sampled_from(["weld ", "cook, ", "a "]), max_size=400).map("".join))
def test_no_word_of_a_long_sentence_is_lost(advert):
    spans = [sentence.origin(0, len(sentence.text)) for sentence in split(advert)]
    assert all(
        any(start <= word.start() and word.end() <= end for start, end in spans)
        for word in WORD.finditer(advert)
    )
    assert all(len(advert[start:end].split()) <= 60 for start, end in spans)


def test_a_short_name_counts_only_where_it_is_one():
    names = Taxonomy("names", [Concept(label, label) for label in ("R", "C#", "Go (language)", "weld")])
    found = {
        text: sorted(named_in(text, names))
        for text in ("In R, C#/Go.", "R&D, R & D", "building R", "go weld r")
    }
    assert list(found.values()) == [[0, 1, 2], [], [], []]


def test_a_skill_comes_once_with_its_place_even_at_the_end_of_a_long_advert(ranker):
    advert = (
        "<p>We offer 28 days of leave.</p>" * 500
        + "<li>You will milk the cows</li><li>Milking cows twice a day</li>"
    )
    table = ranker.extract(advert)
    (row,) = table[table["label"] == "milk cows"].to_dict("records")
    assert advert[row["start"] : row["end"]] == row["evidence"] and "ilk" in row["evidence"]
    assert row["type"] and row["group"] and 0 < row["score"] < 1 and len(table) <= 3


def test_it_abstains_and_a_threshold_moves_that(ranker):
    adverts = pd.Series(["We offer a pension and free parking.", None], ["a", "b"])
    table = ranker.extract(adverts)
    assert list(table["id"]) == ["a", "b"] and table["label"].isna().all()
    assert ranker.extract(adverts, threshold=0, top=3, roles=MENTION_ROLES)["label"].count() == 3
    with pytest.raises(UserError, match="from 0 to 1"):
        ranker.extract("Weld", threshold=30)


def test_a_rows_result_does_not_depend_on_its_neighbours(suite):
    texts = suite.fit[0].texts[:12]
    for system in ("default", "fast"):
        alone, among = (
            SkillRanker.load(system, "sample").extract(some, threshold=0.05) for some in (texts[:1], texts)
        )
        pd.testing.assert_frame_equal(pd.DataFrame(alone), among[among["id"] == 1], atol=1e-3)


def test_a_notebook_shows_the_advert_as_text_with_marks(ranker):
    table = ranker.extract("Milk the cows. <img src=x onerror=alert(1)>")
    assert "<mark" in table._repr_html_() and "<img" not in table._repr_html_()
    assert "<table" in table[["label"]]._repr_html_()


def test_another_language_is_pointed_out_once(cli):
    german = "Sie sind für die Buchhaltung und die Lohnabrechnung zuständig"
    assert (
        cli("extract", "Weld tanks", german, german + "!", "--taxonomy", "sample").err.count(
            "Text 2 does not seem"
        )
        == 1
    )
    assert seems_foreign("Опыт работы сварщиком", "en") and not seems_foreign(german, "de")


def test_a_cluster_is_found_once():
    sentences = [Labelled("t", "g", "", {1: "a", 2: "a", 3: "b"}), Labelled("t", "g", "", {})]
    assert list(f1_by_task(tallies(sentences, [[1, 2], [9]])).loc["t"]) == pytest.approx(
        [2 / 3, 1 / 2, 4 / 7]
    )


def test_the_extractor_learns_from_rankers_that_never_saw_the_hidden_fold(
    settings, suite, lanes, monkeypatch, empty_cache
):
    from esco_compendium.adverts import fitting

    lessons, fitted_on = Lessons(settings.systems["fast"], lanes, suite.fit, suite.profile), []
    fit = fitting.fit_system
    monkeypatch.setattr(
        fitting,
        "fit_system",
        lambda *a, **k: fitted_on.append({t for b in a[2] for t in b.texts}) or fit(*a, **k),
    )
    lessons.columns(hidden=0)
    by_fold = [
        {s.text for s, fold in zip(lessons.sentences, lessons.folds, strict=True) if fold == n}
        for n in range(3)
    ]
    assert [[bool(texts & fold) for fold in by_fold] for texts in fitted_on] == [
        [False, True, True],
        [False, False, True],
        [False, True, False],
    ]


def test_fit_stores_a_vocabulary_and_a_ranker(cli, tmp_path, suite):
    labels = suite.taxonomy.labels
    pd.DataFrame({"id": [f"{n:03}" for n in range(len(labels))], "label": labels}).to_csv(
        tmp_path / "ours.csv", index=False
    )
    rows = [(q.text, labels[c]) for q in suite.fit[0].queries for c, grade in q.labels.items() if grade == 4]
    pd.DataFrame(rows, columns=["sentence", "skill"]).to_csv(tmp_path / "in.csv", index=False)
    options = "--input", tmp_path / "in.csv", "--taxonomy", tmp_path / "ours.csv"
    cli("fit", *options, "--output", tmp_path).refused("not a stored system")
    run = cli("fit", *options, "--output", tmp_path / "mine")
    assert run.status == 0 and "gain" in run.out, run.err
    assert {path.suffix for path in (tmp_path / "mine").iterdir()} == {".json", ".txt", ".csv"}
    for command in ("rank", "extract"):
        (line,) = cli(command, "Milk the cows", "--system", tmp_path / "mine", "--format", "jsonl").lines
        assert line["results"][0]["uri"] == f"{labels.index('milk cows'):03}"
    pd.DataFrame(rows[:3], columns=["sentence", "skill"]).to_csv(tmp_path / "in.csv", index=False)
    cli("fit", *options, "--output", tmp_path / "mine").refused("at least 10")
    assert cli("rank", "Weld", "--system", tmp_path / "mine").status == 0
