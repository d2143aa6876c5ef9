"""Fusion, the pool, the ranker and the prior."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from esco_compendium.benchmarks import Leak
from esco_compendium.fusion import fit_weights, ranks_of, reciprocal_rank_fusion, z_scores
from esco_compendium.lanes.catalogue import Lanes
from esco_compendium.metrics import macro
from esco_compendium.pool import build_pool, cached_pool
from esco_compendium.priors import PRIORS, WithPrior, count, prior_columns
from esco_compendium.ranker import Examples, LambdaRank, Ranker, cross_validate, out_of_fold
from esco_compendium.suite import Suite
from esco_compendium.support.arrays import best_first
from esco_compendium.support.errors import UserError
from esco_compendium.support.folds import assign_folds
from esco_compendium.support.settings import System
from esco_compendium.system import fit_system
from esco_compendium.validation import validate

TEXTS = ["Keep the books and run payroll", "weld"]


def test_z_scores_and_ranks_equal_scipy():
    scores = np.random.default_rng(0).integers(0, 9, (4, 30)).astype(float)
    assert np.allclose(z_scores(scores), stats.zscore(scores, axis=1), atol=1e-5)
    assert (ranks_of(scores, scores) + 1 == stats.rankdata(-scores, "min", axis=1)).all()
    assert not z_scores(np.full((1, 30), 0.1)).any()


def test_reciprocal_rank_fusion():
    assert reciprocal_rank_fusion([np.array([[2.0, 1]]), np.array([[5.0, 5]])])[0] == pytest.approx(
        [2 / 61, 1 / 62 + 1 / 61]
    )


def test_fitted_weights_prefer_signal_to_noise(suite):
    random, grades = np.random.default_rng(0), suite.fit[0].grades
    z = {
        "noise": z_scores(random.normal(size=grades.shape)),
        "signal": z_scores(grades + random.normal(size=grades.shape)),
    }
    weights = fit_weights(suite.fit[:1], [z])
    assert weights["signal"] > 0.75 and sum(weights.values()) == pytest.approx(1)


def test_the_winners_columns(lanes, settings):
    pool = build_pool(settings.systems["winner"].but(depth=20), lanes, TEXTS)
    z = {
        name: stats.zscore(lanes[name].score(TEXTS), axis=1)
        for name in ("curriculum_label", "context", "bm25_label")
    }
    base = 0.6 * z["curriculum_label"] + 0.4 * z["context"]
    assert len(pool.columns) == 33
    assert np.allclose(pool.columns["base"], -np.sort(-base)[:, :20], atol=1e-4)
    assert np.allclose(
        pool.columns["bm25_label_z"], np.take_along_axis(z["bm25_label"], pool.concepts, 1), atol=1e-4
    )
    ranks = stats.rankdata(-z["context"], "min", axis=1) - 1
    assert np.allclose(pool.columns["context_rank"], np.log1p(np.take_along_axis(ranks, pool.concepts, 1)))


def test_concepts_outside_the_pool_follow_in_base_order(examples):
    pool = examples.pool
    order = best_first(pool.spread(-pool.columns["base"]))
    assert (np.sort(order[:, :40]) == np.sort(pool.concepts)).all() and (
        order[:, 40:] == pool.order[:, 40:]
    ).all()


def test_a_cached_pool_follows_its_settings(lanes, settings):
    system, other = (
        System({"tfidf_words": 1}),
        Lanes(lanes.taxonomy, replace(settings, lanes={"tfidf_words": "bm25"})),
    )
    for each in (lanes, other, lanes):
        assert (
            cached_pool(system, each, TEXTS).columns["base"]
            == build_pool(system, each, TEXTS).columns["base"]
        ).all()


def test_a_lane_that_gives_nonsense_is_named(lanes, settings):
    broken = SimpleNamespace(score=lambda texts: np.full((len(texts), len(lanes.taxonomy)), np.nan))
    with pytest.raises(UserError, match="'broken' must give finite"):
        build_pool(System({"broken": 1}), Lanes(lanes.taxonomy, settings, {"broken": broken}), TEXTS)


@given(st.lists(st.integers(0, 15), min_size=1), st.integers(0, 99))
def test_folds_keep_groups_whole_and_are_balanced(groups, seed):
    folds = assign_folds(groups, 5, seed)
    pairs = set(zip(groups, folds, strict=True))
    assert (
        len(pairs) == len(set(groups)) and np.ptp(np.bincount([fold for _, fold in pairs], minlength=5)) <= 1
    )


def test_the_ranker_finds_a_planted_signal(examples):
    planted = replace(
        examples, pool=examples.pool.with_columns({"planted": examples.grades.astype(np.float32)})
    )
    honest, helped = (macro(cross_validate(each, LambdaRank(30))) for each in (examples, planted))
    assert helped > honest + 0.03
    assert LambdaRank(30)(planted).importances().index[0] == "planted"


def test_a_bag_is_the_mean_of_different_models_and_repeats_exactly(examples):
    bag = LambdaRank(10, bag=3)(examples, seed=1)
    members = [Ranker([model]).score(examples.pool) for model in bag.models]
    assert np.allclose(bag.score(examples.pool), np.mean(members, axis=0)) and not np.allclose(*members[:2])
    assert (LambdaRank(10, bag=3)(examples, seed=1).score(examples.pool) == bag.score(examples.pool)).all()


@pytest.mark.parametrize("prior", PRIORS)
def test_no_label_reaches_its_own_folds_scores(examples, prior):
    folds, learn = examples.folds(3, seed=0), WithPrior(prior, LambdaRank(10))
    changed = replace(
        examples, grades=np.where((folds == 0)[:, None], examples.grades[:, ::-1], examples.grades)
    )
    before, after = (out_of_fold(each, learn, folds) for each in (examples, changed))
    assert (before[folds == 0] == after[folds == 0]).all() and (before[folds != 0] != after[folds != 0]).any()


@pytest.mark.parametrize("prior", ["leave-one-out", "inner-folds"])
def test_a_training_row_never_counts_its_own_label(examples, prior):
    grades = examples.grades.copy()
    grades[0] = 4 - grades[0]
    before, after = PRIORS[prior](examples, 0), PRIORS[prior](replace(examples, grades=grades), 0)
    assert (before[0] == after[0]).all() and (before[1:] != after[1:]).any()


def test_the_prior_follows_its_formulas(examples):
    concept = examples.pool.concepts[0, 0]
    grades = [int(grade) for grade in examples.grades[examples.pool.concepts == concept]]
    s, r, h, g = (
        len(grades),
        sum(x >= 1 for x in grades),
        sum(x >= 3 for x in grades),
        sum(2**x - 1 for x in grades),
    )
    expected = [(r + 1) / (s + 4), (h + 0.5) / (s + 8), np.log(1 + s), (g + 1) / (s + 4)]
    assert r and [column[concept] for column in prior_columns(count(examples)).values()] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("role", ["report", "develop", "audit"])
def test_no_fitting_step_takes_a_reporting_set(role, suite, lanes, settings, examples):
    sets, default = [*suite.fit[:-1], replace(suite.fit[-1], role=role)], settings.systems["deep"]
    steps = [
        lambda: fit_weights(sets, []),
        lambda: Examples.of(default, lanes, sets),
        lambda: replace(examples, benchmarks=sets),
        lambda: fit_system(default, lanes, sets),
        lambda: validate(default, lanes, sets),
        lambda: Suite(replace(suite.profile, fit=("sample_trades_test",))).fit,
    ]
    for step in steps:
        with pytest.raises(Leak):
            step()
