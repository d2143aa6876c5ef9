"""A reviewer's sheet: how it is written, applied and learned from."""

import json

import pandas as pd
import pytest

from esco_compendium import SkillRanker, UserError, fit

ADVERTS = {
    "a": "You will milk the cows. You will drive a forklift.",
    "b": "<ul><li>You will milk the cows.</li><li>Weld metal</li></ul>",
    "c": "Bake bread at night. You do the zorbling too.",
}


@pytest.fixture(scope="module")
def ranker():
    return SkillRanker.load(taxonomy="sample")


@pytest.fixture
def sheet(ranker):
    return ranker.review(ADVERTS)


def skills(ranker, corrections=None, adverts=ADVERTS):
    found = ranker.extract(adverts, corrections=corrections)
    return {key: set(rows["label"].dropna()) for key, rows in found.groupby("id")}


def test_the_sheet_has_every_result_with_the_most_doubt_first_and_repeats_last(ranker, sheet):
    assert {key: set(rows["label"]) for key, rows in sheet.groupby("id")} == skills(ranker)
    assert (sheet["verdict"] == "").all() and sheet["alternatives"].str.len().all()
    assert list(sheet.iloc[-1][["label", "times", "sentence"]]) == ["milk cows", 2, "You will milk the cows."]
    doubt = (sheet["score"] * (1 - sheet["score"]) * sheet["times"])[:-1]
    assert doubt.is_monotonic_decreasing


def test_a_rejection_holds_for_its_sentence_and_a_block_everywhere(ranker, sheet):
    before = skills(ranker)
    elsewhere = {"d": "Milk cows twice a day."}
    row = sheet[sheet["label"] == "milk cows"][:1]
    assert skills(ranker, row.assign(verdict="No")) == {
        key: own - {"milk cows"} for key, own in before.items()
    }
    assert "milk cows" in skills(ranker, row.assign(verdict="no"), elsewhere)["d"]
    assert "milk cows" not in skills(ranker, row.assign(verdict="block"), elsewhere)["d"]


def test_a_skill_is_replaced_added_or_tied_to_a_phrase(ranker, sheet):
    before = skills(ranker)
    replaced = sheet[sheet["label"] == "weld metal"].assign(label="run payroll")
    assert skills(ranker, replaced)["b"] == before["b"] - {"weld metal"} | {"run payroll"}
    added = pd.DataFrame({"id": ["c"], "label": "weld metal", "verdict": "yes"})
    assert skills(ranker, added) == before | {"c": before["c"] | {"weld metal"}}
    tied = pd.DataFrame({"evidence": ["zorbling"], "label": "run payroll", "verdict": "always"})
    found = ranker.extract("Some <b>Zorbling</b> on Fridays", corrections=tied).set_index("label")
    assert list(found.loc["run payroll", ["evidence", "start", "score"]]) == ["Zorbling", 8, 1]


@pytest.mark.parametrize("name", ["review.csv", "review.xlsx"])
def test_the_round_trip_through_a_file(cli, tmp_path, name):
    adverts = [*ADVERTS.values(), "=Weld metal; then lay bricks"]
    pd.DataFrame({"text": adverts}).to_csv(tmp_path / "in.csv", index=False)
    extract = "extract", "--input", tmp_path / "in.csv", "--taxonomy", "sample", "--format", "jsonl"
    path = tmp_path / name
    assert all(line["results"] for line in cli(*extract, "--review", path).lines)
    table = (pd.read_csv if name.endswith("csv") else pd.read_excel)(path).assign(verdict="no")
    table["sentence"] = table["sentence"].str.replace("^=", "'=", regex=True)
    table.to_csv(path, sep=";", index=False) if name.endswith("csv") else table.to_excel(path, index=False)
    assert not any(line["results"] for line in cli(*extract, "--corrections", path).lines)
    cli(*extract, "--review", path).refused("holds verdicts")


def test_a_sheet_that_cannot_be_understood_names_its_row(ranker, sheet):
    with pytest.raises(UserError, match="row 1 .* 'maybe'"):
        skills(ranker, sheet.assign(verdict="maybe"))
    with pytest.raises(UserError, match="row 1 .*herd cats"):
        skills(ranker, sheet.assign(label="herd cats"))
    with pytest.raises(UserError, match="verdict"):
        skills(ranker, sheet.drop(columns="verdict"))


def test_fit_learns_a_rejection_and_carries_it_to_new_adverts(cli, ranker, tmp_path):
    adverts = [f"You will milk the cows at farm {n} today. Bake bread in oven {n}." for n in range(40)]
    sheet = ranker.review(adverts).drop(columns="verdict")
    sheet["ok?"] = (sheet["label"] != "milk cows").map({True: "yes", False: "no"})
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    command = "fit", "--input", tmp_path / "sheet.csv", "--taxonomy", "sample", "--output", tmp_path / "mine"
    run = cli(*command, "--verdict-column", "ok?")
    assert run.status == 0 and "out of fold" in run.out, run.err
    before, after = map(
        float, next(line for line in run.out.splitlines() if line.startswith("precision")).split()[1:3]
    )
    assert before == pytest.approx((sheet["ok?"] == "yes").mean(), abs=1e-3) and after == 1
    new = {"new": "Then you milk the cows again. Bake bread."}
    assert skills(ranker, adverts=new)["new"] - skills(SkillRanker.load(tmp_path / "mine"), adverts=new)[
        "new"
    ] == {"milk cows"}
    assert "'ok?'" in cli(*command).err
    (tmp_path / "mine/verdicts.json").write_text(json.dumps({"format": 1}))
    cli("extract", "Weld", "--system", tmp_path / "mine").refused("damaged")


def test_too_few_verdicts_are_refused(sheet, tmp_path):
    with pytest.raises(UserError, match="at least 10 verdicts"):
        fit(sheet.assign(verdict="yes"), tmp_path / "mine", taxonomy="sample")
