"""A report by the user's own columns and dates, and from what is linked already."""

import pandas as pd
import pytest

from esco_compendium import SkillRanker, UserError, report
from esco_compendium.api import jobs

MILK, WELD = "You will milk the cows. Reference {}.", "Weld metal. Reference {}."


@pytest.fixture(scope="module")
def adverts():
    rows = [("Farmhand", MILK.format(n), "North" if n % 2 else "north ", "03/01/2026") for n in range(30)]
    rows += [("Welder", WELD.format(n), "South", "25/05/2026") for n in range(20)]
    rows += [("Baker", "Bake bread.", "Island", "")]
    return pd.DataFrame(rows, columns=["title", "text", "region", "posted"])


@pytest.fixture(scope="module")
def made(adverts, tmp_path_factory):
    page = tmp_path_factory.mktemp("cuts") / "r.html"
    options = {
        "by": "region",
        "date_column": "posted",
        "period": "quarter",
        "title": "Demand <2026>",
        "source": "a board",
    }
    return report(adverts, page, taxonomy="sample", **options), page


def mentions(table):
    return table.set_index(["group", "skill"])[["adverts", "mentions"]].sort_index()


def test_a_cut_by_a_column_with_its_distinctive_skills(made):
    table = made[0].set_index(["group", "skill"])
    assert list(table.loc[("north", "milk cows"), ["adverts", "mentions", "distinctive"]]) == [30, 30, True]
    assert not table["distinctive"]["Island", "bake bread"]


def test_trends_count_each_period_with_its_zeros(made):
    trends = pd.read_csv(made[1].with_name("r_trends.csv")).query(
        "group == 'all adverts' and skill == 'weld metal'"
    )
    assert trends[["period", "adverts", "mentions"]].values.tolist() == [
        ["2026-Q1", 30, 0],
        ["2026-Q2", 20, 20],
    ]


def test_the_page_opens_with_what_a_reader_needs_and_pools_small_groups(made):
    page = made[1].read_text()
    wanted = [
        "<h1>Demand &lt;2026&gt;</h1>",
        "a board, 51 adverts",
        "3 January 2026 to 25 May 2026",
        "“weld metal” rose from 0%",
    ]
    assert [
        text for text in [*wanted, "<mark>milk the cows</mark>", "all smaller groups"] if text not in page
    ] == []
    assert "Island" not in page


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        (["03/04/2026", "05/06/2026"], "ambiguous: '03/04/2026'"),
        (["25/04/2026", "04/25/2026"], "mixes"),
        (["2026-01-02", "soon"], "'soon' in row 2"),
    ],
)
def test_a_doubtful_date_is_refused_by_name(adverts, dates, cause):
    with pytest.raises(UserError, match=f"'posted'.*{cause}"):
        report(adverts[:2].assign(posted=dates), taxonomy="sample", date_column="posted")


def test_a_second_cut_needs_no_model(adverts, made, monkeypatch):
    whole = report(adverts, taxonomy="sample", by=["isco1", "region"])
    results = SkillRanker.load(taxonomy="sample").extract(list(adverts["text"]))
    coded = adverts.assign(isco=adverts["title"].map({"Farmhand": "6130", "Welder": "7212", "Baker": "7512"}))
    monkeypatch.setattr(jobs, "worker_for", None)
    again = report(made[1].with_name("r_adverts.csv"), taxonomy="sample", by=["isco1", "region"])
    given = report(
        coded, taxonomy="sample", by=["isco1", "region"], results=results, occupation_column="isco"
    )
    assert mentions(again).equals(mentions(whole)) and mentions(given).equals(mentions(whole))


def test_corrections_change_the_counts_and_give_the_accuracy(adverts, tmp_path):
    sheet = SkillRanker.load(taxonomy="sample").review(list(adverts["text"])).drop_duplicates("label")
    sheet["verdict"] = ["no" if label == "milk cows" else "yes" for label in sheet["label"]]
    table = report(adverts, tmp_path / "r.html", taxonomy="sample", corrections=sheet)
    assert "milk cows" not in set(table["skill"]) and "weld metal" in set(table["skill"])
    assert (
        f"Of {len(sheet)} results that were reviewed, {1 - 1 / len(sheet):.0%} were right"
        in (tmp_path / "r.html").read_text()
    )


def test_an_unknown_column_is_named(adverts):
    with pytest.raises(UserError, match="regoin.*region"):
        report(adverts, taxonomy="sample", by="regoin")


def test_ways_of_typing_one_value_are_one_group(tmp_path):
    values = ["Zürich", "Zu\u0308rich", "ZÜRICH.", "\uff3aürich", "<5", ">5"]
    adverts = pd.DataFrame({"text": [WELD.format(n) for n in range(6)], "where": values})
    table = report(adverts, tmp_path / "r.html", taxonomy="sample", by="where")
    assert dict(zip(table["group"], table["adverts"], strict=True)) == {
        "all adverts": 6,
        "Zürich": 4,
        "<5": 1,
        ">5": 1,
    }
