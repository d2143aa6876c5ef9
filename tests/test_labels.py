"""The model labels: their files, their sets, and that none of them gives a reporting text away."""

import json
from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from esco_compendium import Ledger, UserError, load_labels, load_taxonomy
from esco_compendium.benchmarks import Leak, read_beir, require_fit
from esco_compendium.io.sources import fetch
from esco_compendium.labels.agreement import confusion, quadratic_kappa, top_grade_f1
from esco_compendium.labels.files import MENTION_ROLES, LabelledText, Need, labels_folder, stored_rows
from esco_compendium.labels.scoring import trade_scores
from esco_compendium.labels.sets import JUDGED_PUBLIC, MODEL_SETS, by_advert
from esco_compendium.suite import PUBLIC, Suite, public_set
from esco_compendium.support.cache import file_digest
from esco_compendium.support.settings import Settings, home
from esco_compendium.taxonomy import Concept, Taxonomy
from esco_compendium.text.sentences import split
from esco_compendium.text.words import closest_similarity

TINY = Taxonomy("tiny", [Concept("skill/0123abcd-0", "weld")])
GOOD = {"text": "Weld tanks", "needs": [{"words": "weld", "skills": "0123abcd", "span": [0, 4]}]}


def load(folder, *rows, header='{"format": 1}'):
    lines = [header, *(row if isinstance(row, str) else json.dumps(row) for row in rows)]
    (folder / "trade_adverts.jsonl").write_text("\n".join(lines))
    return load_labels("trade_adverts", TINY, folder)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('{"text": "Weld', "not a JSON object"),
        ({"needs": []}, "lacks 'text'"),
        (GOOD | {"text": "We"}, "span from 0 to 4"),
        (GOOD | {"harmless": "ffffffff"}, "ffffffff is not in the taxonomy"),
        (GOOD | {"grades": {"5": "0123abcd"}}, "one grade from 0 to 4"),
        (GOOD | {"grades": {"4": "0123abcd", "1": "0123abcd"}}, "one grade from 0 to 4"),
        (GOOD | {"needs": [{"words": "weld", "skills": "", "role": "maybe"}]}, "role 'maybe'"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    assert load(tmp_path, GOOD)[0].needs == [Need("weld", ["skill/0123abcd-0"], "required", (0, 4))]
    with pytest.raises(UserError, match=f"row 3 of .*{cause}"):
        load(tmp_path, GOOD, row)


def test_a_later_format_is_refused(tmp_path):
    with pytest.raises(UserError, match="format 2"):
        load(tmp_path, GOOD, header='{"format": 2}')


def test_a_reference_that_no_longer_matches_is_named(tmp_path, real_data):
    row = next(row for _, row in stored_rows("judged_sentences") if not row["needs"])
    assert load(tmp_path, row)[0].text
    with pytest.raises(UserError, match="row 2 of .* no longer matches"):
        load(tmp_path, row | {"row": row["row"] + 1})


def test_the_trade_test_is_as_it_was_frozen():
    (note,) = Ledger(home() / "data/ledger.jsonl").find("note", name="the trade test is frozen")
    assert {n: file_digest(labels_folder() / f"{n}.jsonl") for n in note.body["files"]} == note.body["files"]


def test_no_public_text_is_stored():
    for name in ("judged_sentences", "judged_public", "second_judgements"):
        assert all("hash" in row and "text" not in row for _, row in stored_rows(name))


def test_kappa_equals_scikit_learns():
    first, second = np.random.default_rng(0).integers(5, size=(2, 200))
    second[:120] = first[:120]
    counts = confusion([(dict(enumerate(first)), dict(enumerate(second)) | {-1: 4})])
    assert quadratic_kappa(counts) == pytest.approx(cohen_kappa_score(first, second, weights="quadratic"))
    assert top_grade_f1([({"a": 4, "b": 4, "c": 3}, {"a": 4, "c": 4, "d": 4})]) == pytest.approx(2 / 5)


def test_trade_scores_by_hand():
    needs = [Need("weld", ["a", "b"]), Need("cut", ["c"]), Need("drive", ["d"], "negated"), Need("Docker")]
    texts = [LabelledText("1", "", "", needs=needs, harmless=["h"]), *[LabelledText("2", "", "")] * 2]
    scores = trade_scores(texts, [{"b", "d", "h"}, set(), {"a"}])
    assert list(scores.values()) == [1 / 2, 2 / 4, 1 / 2, 2]


@pytest.fixture(scope="module")
def full(real_data):
    return Suite(Settings.load().profile("full"))


def test_the_sets_cover_what_the_data_card_says(full):
    judged, adverts = load_labels("judged_sentences"), load_labels("written_adverts")
    assert len(judged) >= 12_000 and np.mean([not each.needs for each in judged]) >= 0.2
    assert {each.isco[0] for each in judged if each.isco} == set("123456789")
    assert Counter(each.group for each in load_labels("written_lines")) == dict.fromkeys(
        full.taxonomy.position, 3
    )
    codes = {uri.rpartition("/C")[2] for uri in load_taxonomy(kind="occupation").groups}
    assert len(adverts) >= 800 and {each.isco for each in adverts} == {
        code for code in codes if len(code) == 3
    }
    assert {need.role for each in adverts for need in each.needs} == set(MENTION_ROLES)


@pytest.mark.parametrize("name", JUDGED_PUBLIC)
def test_a_judged_public_set_has_every_query_and_its_human_labels(full, name):
    human, judged = full.load(name), full.load(f"judged_{name}")
    assert judged.texts == human.texts and judged.role == human.role
    assert (judged.grades[human.grades > 0] == 4).all() and set(np.unique(judged.grades)) == set(range(5))


def test_tech_and_house_are_few_adverts(full):
    adverts = [
        len(set(by_advert(full.load(name)).groups)) for name in ("tech_validation", "house_validation")
    ]
    assert adverts == [7, 9]


def test_no_training_text_repeats_a_reporting_text_or_shares_its_advert(full):
    trade = load_labels("trade_sentences")
    reporting = [each.text for each in trade]
    reporting += [
        text for name in ("trade_adverts_develop", "trade_adverts_test") for text in full.load(name).texts
    ]
    reporting += [text for benchmark in (*full.report, *full.also_report) for text in benchmark.texts]
    judged = load_labels("judged_sentences")
    training = [each.text for each in (*judged, *load_labels("written_lines"))]
    training += [
        sentence.text
        for name in ("written_adverts", "written_passages")
        for each in load_labels(name)
        for sentence in split(each.text)
    ]
    found = closest_similarity([*training, reporting[0].upper()], list(set(reporting)))
    assert found[-1] == 100 and [training[n] for n in np.flatnonzero(found[:-1])] == []

    # An advert is out if it is the trade test's, or has a sentence of five words or more from any public set.
    public = [
        text for name in PUBLIC if "train" not in name for text in public_set(name, full.taxonomy).texts
    ]
    out, advert_of = {each.group for each in trade if each.source}, {}
    for part in ("train", "dev"):
        rows = list(map(json.loads, fetch(f"skillspan/{part}.jsonl").read_text().splitlines()))
        adverts = [f"{part}-{row['source']}-{row['idx']}" for row in rows]
        advert_of |= {(f"skillspan/{part}.jsonl", n): advert for n, advert in enumerate(adverts, 1)}
        repeats = closest_similarity([" ".join(row["tokens"]) for row in rows], public)
        out |= {
            a for a, row, like in zip(adverts, rows, repeats, strict=True) if like and len(row["tokens"]) >= 5
        }
    rows = [row for _, row in stored_rows("judged_sentences") if row["source"].startswith("skillspan")]
    assert len(out) > 30 and rows and not out & {advert_of[row["source"], row["row"]] for row in rows}


def test_only_training_sets_can_be_fitted_on(full):
    for name in MODEL_SETS:
        if name.startswith("trade") or name.endswith("test"):
            with pytest.raises(Leak):
                require_fit([full.load(name)])


def test_a_set_survives_export_to_beir(full, cli, tmp_path):
    assert cli("labels", "trade_invented_develop", "judged_house_validation", "--out", tmp_path).status == 0
    for name, part in (("trade_invented_develop", "develop"), ("judged_house_validation", "train")):
        ours, theirs = full.load(name), read_beir(tmp_path / name, part)
        assert theirs.texts == ours.texts and (theirs.grades == ours.grades).all()
        assert (theirs.role == "fit") == (ours.role == "fit")
