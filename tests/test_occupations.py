import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

from esco_compendium import OccupationRanker, UserError
from esco_compendium.benchmarks import Leak
from esco_compendium.lanes.catalogue import Lanes
from esco_compendium.lanes.voting import Fact, soft_maximum
from esco_compendium.metrics import macro
from esco_compendium.occupations.confidence import Confidence
from esco_compendium.occupations.vacancies import TitleSuite
from esco_compendium.support.settings import System, home
from esco_compendium.system import _unremembered, fit_system
from esco_compendium.taxonomy import Concept, Taxonomy
from esco_compendium.validation import validate


@pytest.fixture(scope="module")
def titles(settings):
    return TitleSuite(settings.profile("sample"))


@pytest.fixture(scope="module")
def ranker():
    return OccupationRanker.load(taxonomy="sample")


def test_the_soft_maximum_is_log_sum_exp():
    values = np.random.default_rng(0).uniform(-1, 1, (3, 7)).astype(np.float32)
    expected = [logsumexp(50 * part, axis=1) / 50 for part in np.split(values, [2, 3], axis=1)]
    assert np.allclose(soft_maximum(values, np.array([0, 2, 3, 7]), 50), np.transpose(expected), atol=1e-5)


def test_a_leaf_has_no_code_under_its_own():
    concepts = [Concept(code, code, attributes={"code": code}) for code in ("0110.1", "0110.1.1", "0110.10")]
    assert Fact(Taxonomy("codes", concepts), "leaf").score(["anything"]).tolist() == [[0, 1, 1]]


def test_a_title_is_never_in_its_own_memory(titles, settings):
    """Each title is a word of its own, so only a leak could get it right."""
    queries = [
        replace(q, text=f"zq{'abcdefghij'[n // 10]}{'abcdefghij'[n % 10]}", group=str(n))
        for n, q in enumerate(titles.fit.queries)
    ]
    nonsense, lanes = replace(titles.fit, queries=queries), Lanes(titles.taxonomy, settings)
    system = System({"recall_words": 1}, ranker=False, titles=True)
    remembered = fit_system(system, lanes, [nonsense]).score(nonsense.texts)
    assert (remembered.argmax(axis=1) == nonsense.grades.argmax(axis=1)).all()
    assert macro(validate(system, lanes, [nonsense]), "mrr") < 0.3
    assert (_unremembered(system, lanes, [nonsense], 0).grades[:, 0] > 0).mean() < 0.2


def test_test_titles_reach_no_memory_and_no_calibration(titles, settings, ranker):
    with pytest.raises(Leak):
        fit_system(
            System({"recall_words": 1}, ranker=False), Lanes(titles.taxonomy, settings), [titles.report]
        )
    with pytest.raises(Leak):
        Confidence.fit(ranker.engine, titles.report, ranker.score(titles.report.texts))


def test_details_and_capitals_change_nothing(ranker):
    written = ["Night Baker", "NIGHT BAKER", "Senior Night Baker at Northgate Foods, Leeds (part time)"]
    table = ranker.rank(written, top=3)
    assert list(table["label"][::3]) == ["baker"] * 3 and table["confidence"].round(3).nunique() == 3
    assert (table.loc[0, "isco"], table.loc[0, "code"]) == ("7512", "7512.1")


def test_odd_titles_keep_their_rows(ranker):
    table = ranker.rank(["", None, "???", "Welder or Plumber", "xq zzv kkw", "Welder"], top=2)
    assert list(table["id"]) == [1, 2, 3, 4, 4, 5, 6, 6] and table["label"][[0, 1, 2, 5]].isna().all()
    assert set(table["label"][3:5]) == {"welder", "plumber"}
    assert table["confidence"][6] > 0.4 and ranker.rank("Astronomer")["confidence"][0] < 0.15
    assert ranker.rank("Astronomer", threshold=0.3)["label"].isna().all()


def test_a_description_decides_a_vague_title_and_not_a_clear_one(cli, tmp_path):
    cars, computers = "Service vans, change brakes and tyres", "<p>Reset passwords and fix laptops</p>"
    rows = [("Technician", cars), ("Technician", computers), ("Baker", cars), ("", cars)]
    pd.DataFrame(rows, columns=["title", "advert"]).to_csv(tmp_path / "in.csv", index=False)
    lines = cli(
        "occupation",
        "--input",
        tmp_path / "in.csv",
        "--description-column",
        "advert",
        "--taxonomy",
        "sample",
        "--format",
        "jsonl",
    ).lines
    assert [line["results"][0]["label"] for line in lines] == [
        "car mechanic",
        "IT technician",
        "baker",
        "car mechanic",
    ]


def test_an_occupations_skills_are_those_of_the_relations_file(ranker):
    relations = pd.read_csv(home() / "data/sample/esco/occupationSkillRelations.csv")
    own = relations[relations["occupationUri"].str.endswith("/welder")]
    skills = ranker.skills("Welder")
    assert dict(zip(skills["uri"], skills["relation"], strict=True)) == dict(
        zip(own["skillUri"], own["relationType"], strict=True)
    )
    with pytest.raises(UserError, match="astronaut"):
        ranker.skills("astronaut")


def test_fit_learns_a_users_own_jargon(cli, tmp_path):
    table = pd.read_csv(home() / "data/sample/titles/validation.csv").iloc[::2]
    jargon = [
        (f"{word} sparky", "electrician") for word in ("site", "house", "factory", "ship", "mine", "farm")
    ]
    pd.concat([table, pd.DataFrame(jargon, columns=table.columns)]).to_csv(tmp_path / "in.csv", index=False)
    folder = tmp_path / "mine"
    run = cli(
        "fit",
        "--input",
        tmp_path / "in.csv",
        "--kind",
        "occupation",
        "--taxonomy",
        "sample",
        "--output",
        folder,
    )
    assert run.status == 0 and "mrr" in run.out, run.err
    (line,) = cli("occupation", "Sparky", "--system", folder, "--format", "jsonl").lines
    assert line["results"][0]["label"] == "electrician" and line["results"][0]["confidence"] > 0
    cli("rank", "Weld", "--system", folder).refused("fitted for occupations")
    (folder / "confidence.json").write_text(json.dumps({"format": 2}))
    cli("occupation", "Sparky", "--system", folder).refused("format 2", "upgrade")


def test_mistakes_get_one_line(cli):
    cli("occupation", "Cook", "--threshold", "70").refused("from 0 to 1")
    cli("occupation", "Cook", "--description-column", "text").refused("needs --input")
    cli("occupation", "Cook", "--system", "fited", "--taxonomy", "sample").refused("unknown system", "fitted")
