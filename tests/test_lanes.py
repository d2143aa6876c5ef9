from dataclasses import replace

import numpy as np
import pytest
from rank_bm25 import BM25Okapi
from sklearn.feature_extraction.text import TfidfVectorizer

from esco_compendium.lanes.catalogue import Lanes, substitute_of
from esco_compendium.lanes.dense import window_bounds
from esco_compendium.lanes.lexical import BM25, VIEWS, Coverage, TfIdf, score_pool
from esco_compendium.lanes.titles import Listed
from esco_compendium.lanes.voting import FACTS
from esco_compendium.support.arrays import unit
from esco_compendium.support.errors import UserError
from esco_compendium.support.settings import Settings
from esco_compendium.taxonomy import Concept, Taxonomy
from esco_compendium.text.words import normalise, words

TEXTS = ["You will keep the books and run payroll", "the the the and of", "zzzz", "C#", "weld " * 40, "?!"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("VPN/DNS", "vpn dns"),
        ("10hr", "10 hr"),
        ("C, C++ or C#.", "c c++ or c#"),
        ("design+build", "design build"),
        ("ﬁnance\u00a0 Cafe\u0301", "finance café"),
    ],
)
def test_words(text, expected):
    assert normalise(text) == expected


@pytest.mark.parametrize("view", ["label", "described"])
def test_bm25_gives_the_scores_of_rank_bm25(suite, view):
    common = [Concept(f"x{n}", f"the thing {n}") for n in range(200)]  # makes an idf negative
    taxonomy = Taxonomy("t", [*suite.taxonomy.concepts, *common])
    oracle = BM25Okapi([words(text) for text in VIEWS[view](taxonomy)])
    assert np.allclose(
        BM25(taxonomy, view).score(TEXTS), [oracle.get_scores(words(t)) for t in TEXTS], rtol=1e-5
    )


def test_tfidf_equals_scikit_learn_at_a_concepts_best_name(suite):
    oracle = TfidfVectorizer(analyzer=words).fit(suite.taxonomy.names)
    best = [
        (oracle.transform(TEXTS) @ oracle.transform(c.names).T).toarray().max(axis=1)
        for c in suite.taxonomy.concepts
    ]
    assert np.allclose(TfIdf(suite.taxonomy, "names").score(TEXTS), np.transpose(best), atol=1e-6)


def test_character_tfidf_equals_scikit_learn(suite):
    oracle = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), preprocessor=normalise)
    labels = oracle.fit_transform(suite.taxonomy.labels)
    expected = (oracle.transform(TEXTS) @ labels.T).toarray()
    assert np.allclose(TfIdf(suite.taxonomy, terms="characters").score(TEXTS), expected, atol=1e-6)


def test_coverage_is_the_share_of_the_label():
    taxonomy = Taxonomy("t", [Concept("a", "lay bricks"), Concept("b", "mix cement")])
    assert Coverage(taxonomy).score(["you lay lay bricks and mix things"]).tolist() == [[1, 0.5]]


def test_token_windows_equal_a_plain_loop(lanes):
    lane = lanes["token_windows"]
    for text, scores in zip(TEXTS, lane.score(TEXTS), strict=True):
        tokens = lane.encoder.queries([text])[0].tokens[1:-1]
        means = [
            tokens[i : i + size].mean(axis=0)
            for size in (2, 4, 7)
            for i in range(max(len(tokens) - size, 0) + 1)
        ]
        assert np.allclose(scores, (unit(np.array(means)) @ lane.entries.T).max(axis=0), atol=1e-4)


def test_windows_with_a_stride_cover_every_token():
    for length in range(1, 12):
        assert {i for a, b in zip(*window_bounds(length, (3,), 2), strict=True) for i in range(a, b)} == set(
            range(length)
        )


@pytest.mark.parametrize("name", Settings.load().lanes)
def test_every_lane(name, lanes, suite):
    lane, benchmark = lanes[name], suite.fit[0]
    scores = lane.score(TEXTS)
    assert scores.shape == (len(TEXTS), len(suite.taxonomy)) and np.isfinite(scores).all()
    assert np.allclose(scores[:1], lane.score(TEXTS[:1]), atol=1e-4), "a row depends on its neighbours"
    shuffled = np.random.default_rng(0).permuted(np.tile(np.arange(scores.shape[1]), (len(TEXTS), 1)), axis=1)
    assert np.allclose(score_pool(lane, TEXTS, shuffled), np.take_along_axis(scores, shuffled, 1), atol=1e-4)
    if name in FACTS:  # these do not read the text
        return
    if name in ("trade_terms", "job_name", "recall_name"):  # dictionaries, silent on what they do not list
        return
    first = lane.score(benchmark.texts).argmax(axis=1)
    assert (benchmark.grades[range(len(first)), first] > 0).mean() > 0.1, "hardly better than chance"


def test_a_dictionary_finds_what_it_lists_and_nothing_else(suite):
    labels = suite.taxonomy.labels
    scores = Listed(suite.taxonomy).score([*map(str.upper, labels), "zorbling"])
    assert list(scores[:-1].argmax(axis=1)) == list(range(len(labels))) and not scores[-1].any()


def test_the_winners_checkpoints_are_named_and_substitutes_are_declared():
    settings = Settings.load()
    assert len(settings.systems["winner"].all_lanes) == 12
    assert (
        settings.under(settings.profile("paper")).encoders["context"].name
        == "TechWolf/ConTeXT-Skill-Extraction-base"
    )
    full = settings.profile("full").substitutes
    starred = [lane for lane in settings.systems["winner"].all_lanes if substitute_of(lane, settings, full)]
    assert sorted(starred) == ["context", "curriculum_described", "curriculum_label", "jobbert"]


class Shortest:
    def __init__(self, taxonomy):
        self.lengths = np.array([len(label) for label in taxonomy.labels])

    def score(self, texts):
        return np.tile(-self.lengths, (len(texts), 1))


def test_a_lane_of_ones_own_is_one_line_of_settings(suite, settings):
    lanes = Lanes(
        suite.taxonomy, replace(settings, lanes={"mine": "test_lanes:Shortest", "typo": "tfidf veiw=label"})
    )
    assert suite.taxonomy.labels[lanes["mine"].score(["anything"]).argmax()] == "C"
    assert lanes.key("mine") is None  # its code is unknown, so it must not be cached
    with pytest.raises(UserError, match="'typo'.*veiw"):
        lanes["typo"]
