"""The override, stored systems and the Python interface."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from esco_compendium import SkillRanker, UserError
from esco_compendium.encoders.base import model_file
from esco_compendium.lanes.catalogue import Lanes
from esco_compendium.override import Override
from esco_compendium.storage import load_system, save_system
from esco_compendium.support.arrays import best_first
from esco_compendium.support.settings import Checkpoint, System
from esco_compendium.system import Engine, fit_system
from esco_compendium.taxonomy import Concept, Taxonomy

TEXTS = ["You will keep the books and run payroll", "Weld steel tanks", "c++"]


@pytest.fixture(scope="module")
def ranker():
    return SkillRanker.load(taxonomy="sample")


@pytest.fixture(scope="module")
def engine(suite, lanes, settings):
    return fit_system(settings.systems["deep"].but(depth=40), lanes, suite.fit, trees=20, bag=2)


@pytest.fixture
def stored(engine, tmp_path):
    save_system(engine, tmp_path / "system")
    return tmp_path / "system"


def test_an_ambiguous_label_puts_its_preferred_owner_first():
    concepts = [
        Concept("a", "coffee", ["Java"]),
        Concept("b", "java"),
        Concept("c", "island", ["JAVA"]),
        Concept("d", "tea"),
    ]
    lifted = Override(Taxonomy("t", concepts))(["* Java.", "java beans"], np.array([[1.0, 0, 2, 9]] * 2))
    assert best_first(lifted).tolist() == [[1, 2, 0, 3], [3, 2, 0, 1]]


def test_the_override_holds_outside_the_pool(suite, settings):
    blind = SimpleNamespace(score=lambda texts: np.tile(-np.arange(len(suite.taxonomy)), (len(texts), 1)))
    engine = Engine(
        System({"blind": 1}, depth=3, ranker=False, override=True),
        Lanes(suite.taxonomy, settings, {"blind": blind}),
    )
    order = best_first(engine.score(["c", "C++", "c#", "•\u00a0 Child  PROTECTION "]))
    assert [suite.taxonomy.labels[c] for c in order[:, 0]] == ["C", "C++", "C#", "safeguarding"]
    assert (order[:, 1:4] == [0, 1, 2]).all()


def test_a_stored_system_scores_as_the_fitted_one(engine, stored):
    assert (load_system(stored, engine.taxonomy).score(TEXTS) == engine.score(TEXTS)).all()
    assert {path.suffix for path in stored.iterdir()} == {".json", ".txt", ".csv"}


def test_the_prior_follows_uris_not_positions(engine, stored):
    backwards = Taxonomy("t", engine.taxonomy.concepts[::-1])
    assert (load_system(stored, backwards).model.counts == engine.model.counts[::-1]).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "format 2.*upgrade"),
        ({"system": {"nonsense": 1}}, "damaged"),
        ({"lanes": {"centroid": "os:getcwd"}}, "lane of your own"),
        ({"encoder_weights": {"minilm": "other"}}, "encoder has changed"),
    ],
)
def test_a_bad_manifest_is_refused(stored, change, cause):
    (stored / "system.json").write_text(json.dumps(json.loads((stored / "system.json").read_text()) | change))
    with pytest.raises(UserError, match=cause):
        SkillRanker.load(stored, "sample")


def test_a_damaged_ranker_is_refused(stored):
    (stored / "ranker-0.txt").write_text((stored / "ranker-0.txt").read_text()[:2000])
    with pytest.raises(UserError, match="ranker-0.txt is missing or damaged"):
        SkillRanker.load(stored, "sample")


def test_a_system_with_ones_own_lane_is_stored_and_asks_for_it(suite, settings, lanes, tmp_path):
    own = {"mine": lanes["bm25_label"]}
    engine = fit_system(
        System({"centroid": 1}, ("mine",)), Lanes(lanes.taxonomy, settings, own), suite.fit, trees=5
    )
    save_system(engine, tmp_path)
    with pytest.raises(UserError, match="'mine'"):
        SkillRanker.load(tmp_path, lanes.taxonomy)
    assert (SkillRanker.load(tmp_path, lanes.taxonomy, lanes=own).score(TEXTS) == engine.score(TEXTS)).all()


def test_rank_gives_a_tidy_frame_with_evidence(ranker):
    frame = ranker.rank(TEXTS, top=3)
    assert list(frame) == ["id", "text", "rank", "uri", "label", "score", "evidence"]
    assert list(frame["rank"]) == [1, 2, 3] * 3 and set(frame["label"][:2]) == {
        "keep accounts",
        "run payroll",
    }
    evidence = dict(zip(frame["label"][:2], frame["evidence"][:2], strict=True))
    assert "books" in evidence["keep accounts"] and "payroll" in evidence["run payroll"]
    assert all(piece in text for piece, text in zip(frame["evidence"], frame["text"], strict=True))


def test_every_concept_is_ranked_once_in_falling_order(ranker):
    frame = ranker.rank("weld", top=10**6)
    assert (
        sorted(frame["label"]) == sorted(ranker.engine.taxonomy.labels)
        and frame["score"].is_monotonic_decreasing
    )


def test_empty_texts_keep_their_rows(ranker):
    frame = ranker.rank(pd.Series(["weld", None, " ", "?!", np.nan], list("abcde")), top=1)
    assert list(frame["id"]) == list("abcde") and list(frame["label"].isna()) == [False] + [True] * 4
    assert ranker.rank([]).empty


def test_a_row_does_not_depend_on_its_neighbours(ranker, suite):
    together = ranker.rank([TEXTS[0], *suite.fit[0].texts], top=10)[:10]
    pd.testing.assert_frame_equal(together, ranker.rank(TEXTS[0]), atol=1e-3)


def test_a_skill_at_the_end_of_a_long_text_is_found(ranker):
    assert "milk cows" in list(
        ranker.rank("We are a firm in the north. " * 300 + "You will milk cows.", top=3)["label"]
    )


@pytest.mark.parametrize(
    ("texts", "top", "cause"),
    [
        ([3], 1, "type int"),
        ("a", 0, "top"),
        (pd.DataFrame({"a": ["b"]}), 1, "one column"),
        ("a" * 200_001, 1, "split it"),
    ],
    ids=range(4),
)
def test_bad_arguments(ranker, texts, top, cause):
    with pytest.raises(UserError, match=cause):
        ranker.rank(texts, top)


def test_the_taxonomy_decides_the_variant(ranker):
    full = ranker.engine.taxonomy
    rankers = [
        ranker,
        SkillRanker.load(taxonomy=full.without_relations()),
        SkillRanker.load(taxonomy=full.labels_only()),
    ]
    assert ["needed_by" in r.engine.model.ranker.models[0].feature_name() for r in rankers] == [
        True,
        False,
        False,
    ]
    assert len({r.engine.model.ranker.models[0].model_to_string() for r in rankers}) == 3
    assert all(r.rank("Weld steel tanks", 1)["label"][0] == "weld metal" for r in rankers)


@pytest.mark.parametrize("labels", [["weld"], ["?"], ["a", "a b"]])
def test_the_smallest_taxonomies(labels):
    ranker = SkillRanker.load(taxonomy=Taxonomy("t", [Concept(label, label) for label in labels]))
    assert sorted(ranker.rank("You weld")["label"]) == labels


def test_a_copy_of_the_encoder_keeps_the_ranker_and_another_does_not(settings, tmp_path, caplog):
    minilm = settings.encoders["minilm"]
    (tmp_path / "onnx").mkdir()
    for file in ("onnx/model.onnx", "tokenizer.json"):
        shutil.copy(model_file(minilm.onnx, file, minilm.revision), tmp_path / file)
    assert SkillRanker.load(taxonomy="sample", encoder=tmp_path).engine.model is not None
    prefixed = SkillRanker.load(taxonomy="sample", encoder=Checkpoint(str(tmp_path), query_prefix="query: "))
    assert prefixed.engine.model is None and "label-free" in caplog.text
    other = SkillRanker.load(taxonomy="sample", encoder="minilm_l12")
    assert other.engine.model is None and other.rank("Weld steel tanks", 1)["label"][0] == "weld metal"
