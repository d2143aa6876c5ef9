"""Comparisons, rounds, slots and offsets."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from esco_compendium import UserError
from esco_compendium.benchmarks import Leak
from esco_compendium.offsets import Offsets, coverage, drift
from esco_compendium.protocol.comparison import (
    Paired,
    holm,
    minimum_detectable_effect,
    objections,
    over_queries,
)
from esco_compendium.protocol.ledger import Ledger
from esco_compendium.protocol.rounds import Refused, Round, Slots
from esco_compendium.protocol.simulation import Noise, adoption_rates, winners_curse
from esco_compendium.study.context import Study
from esco_compendium.study.lab import Lab
from esco_compendium.support.errors import Drift
from esco_compendium.support.settings import Gate, System

GATE = Gate(0.001, 0.8, 0.0015, 0.0003)
CONFIGURATIONS = {name: {"kind": name} for name in ("old", "good", "better", "lucky", "tiny")}


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger.jsonl")


@pytest.fixture
def first(ledger):
    return Round.register(ledger, "first", CONFIGURATIONS, incumbent="old", gate=GATE, data="v1")


def trial(configuration, seed):
    gains = {
        "old": 0,
        "good": 0.002,
        "better": 0.003,
        "lucky": 0.005 if seed < 10 else -0.001,
        "tiny": 0.0005,
    }
    return 0.8 + seed / 100 + gains[configuration["kind"]]


@pytest.mark.parametrize(
    ("paired", "candidates", "expected"),
    [
        (Paired(0.001, 8, 10, 0.0015), 4, []),
        (Paired(0.0012, 10, 10, 0.001), 5, ["gain too small"]),
        (Paired(0.002, 7, 10, 0.002), 1, ["too few wins", "spread too wide"]),
    ],
)
def test_the_gate_at_its_limits(paired, candidates, expected):
    assert objections(GATE, paired, candidates) == expected


def test_a_round_adopts_the_best_confirmed_candidate(first):
    verdicts = first.decide(trial)
    assert dict(verdicts["objections"]) == {
        "good": "",
        "better": "",
        "lucky": "not confirmed",
        "tiny": "gain too small",
    }
    assert list(verdicts.index[verdicts["adopted"]]) == ["better"]
    assert verdicts.loc["better", ["gain", "wins", "confirmation"]].tolist() == pytest.approx(
        [0.003, 10, 0.003]
    )


def test_a_rerun_checks_one_seed_and_adds_nothing(first, ledger):
    first.decide(trial)
    before, asked = ledger.path.read_bytes(), []
    first.decide(lambda configuration, seed: asked.append(seed) or trial(configuration, seed))
    assert ledger.path.read_bytes() == before and asked == [0] * 5
    with pytest.raises(Drift, match="'old' on seed 0"):
        first.decide(lambda configuration, seed: trial(configuration, seed) + 1e-4)
    with pytest.raises(Drift, match="seed 7"):
        replace(first, recheck=True).decide(
            lambda configuration, seed: trial(configuration, seed) + (seed == 7)
        )


def test_a_corrected_result_corrects_its_verdict(first, ledger):
    first.decide(trial)
    ledger.correct(ledger.find("result", name="better", seed=5)[0].number, "misread", {"score": 0.1})
    first.decide(trial)
    assert [entry.body["name"] for entry in ledger.find("verdict", adopted=True)] == ["good"]


def test_nothing_runs_unregistered(first, ledger):
    attempts = [
        lambda: first.run({"kind": "new"}, trial),
        lambda: first.run("good", trial, [20]),
        lambda: replace(first, name="second").decide(trial),
        lambda: replace(first, gate=Gate(0, 0, 1)).decide(trial),
        lambda: Round.register(
            ledger, "first", CONFIGURATIONS | {"new": {}}, incumbent="old", gate=GATE, data="v1"
        ),
    ]
    for attempt in attempts:
        with pytest.raises(Refused):
            attempt()
    with pytest.raises(UserError, match="'good' on seed 0 is nan"):
        first.run("good", lambda *_: float("nan"))
    assert len(ledger.entries()) == 1


def test_slots_run_out_and_reproduction_is_free(ledger):
    slots = Slots(ledger, "board").open(2)
    for name, depth in (("a", 1), ("a again", 1), ("b", 2)):
        slots.spend(name, {"depth": depth}).record("test", "v1", depth / 10)
    with pytest.raises(Refused, match="no slot is left"):
        slots.spend("a", {"depth": 3})
    with pytest.raises(Drift):
        slots.spend("a", {"depth": 1}).record("test", "v1", 0.5)
    assert [slot.scores for slot in slots.spent] == [{("test", "v1"): 0.1}, {("test", "v1"): 0.2}]


def test_a_lab_spends_before_it_scores_and_selects_on_no_test_set(tmp_path, suite, lanes):
    study = Study("08", "sample", out=str(tmp_path))
    lab, words = Lab(study, lanes, suite.fit), System({"tfidf_words": 1}, ranker=False)
    lab.test("words", words, suite.report, lambda b: len(lab.slots.spent) * b.grades.astype(float))
    assert list(lab.slots.spent[0].scores.values()) == [1, 1]
    with pytest.raises(Leak):
        Lab(study, lanes, suite.report).contest("r", {"words": words, "bm25": System({"bm25_label": 1})})


def table(values, groups=None):
    return pd.DataFrame(
        {"task": "t", "query": range(len(values)), "group": groups or range(len(values)), "m": values}
    )


def test_the_paired_test_agrees_with_scipy():
    random = np.random.default_rng(1)
    b = random.random(300)
    a = b + random.normal(0.01, 0.1, 300)
    ours, theirs = over_queries(table(a), table(b), "m"), stats.ttest_rel(a, b)
    assert ours["p"] == pytest.approx(theirs.pvalue, abs=0.02)
    assert (ours["low"], ours["high"]) == pytest.approx(tuple(theirs.confidence_interval()), abs=0.001)
    copies = [table(np.repeat(x, 5), list(np.repeat(range(300), 5))) for x in (a, b)]
    assert over_queries(*copies, "m")["error"] == pytest.approx(ours["error"])
    assert over_queries(table(a), table(a), "m")["p"] == 1
    with pytest.raises(UserError, match="same queries"):
        over_queries(table(a), table(b[1:]), "m")


def test_textbook_values():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert minimum_detectable_effect(1) == pytest.approx(2.8016, abs=1e-4)


def test_the_simulations_agree_with_theory():
    rates = adoption_rates(Gate(0.001, 0, 1), Noise(0, 0.001), [0.0]).loc[0.0]
    assert list(rates) == pytest.approx([0.5, stats.norm.sf(1), stats.norm.sf(1)], abs=0.03)
    curse = winners_curse(Noise(0, 1), [2]).loc[2]
    assert list(curse) == pytest.approx([1 / np.sqrt(np.pi), 0], abs=0.05)


def test_the_slot_bar_in_both_directions():
    winner = Offsets(-0.02005, 0.00077, 4)
    assert winner.bar(0.8444) == pytest.approx(0.86445)
    assert winner.bar(0.8444, 0.9) == pytest.approx(0.86445 + 1.638 * 0.00077 * 1.118, abs=1e-6)
    assert winner.probability(winner.bar(0.8444, 0.77), 0.8444) == pytest.approx(0.77)
    assert coverage(4) == pytest.approx({"t": 0.9, "z": 0.855}, abs=0.01)
    assert drift([0.1, 0.2, 0.3], [0.1, 0.15, 0.2])["slope"] == pytest.approx(-0.5)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Offsets.of([-0.02]), "at least two"),
        (lambda: Offsets.of([-0.02, np.nan]), "offset 2"),
        (lambda: Offsets.of([0.1, 0.1, 0.1]), "all equal"),
        (lambda: Offsets.between([1, 2], [1]), "2 local scores but 1"),
        (lambda: Offsets(0, 1, 3).bar(0.8, 90), "between 0 and 1"),
        (lambda: Paired.of([1, np.inf], [1, 1]), "score 2"),
        (lambda: Gate(0.001, 8, 0.0015), "share"),
    ],
)
def test_bad_numbers_are_named(attempt, cause):
    with pytest.raises(UserError, match=cause):
        attempt()
