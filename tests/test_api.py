"""The package as someone meets it in a notebook."""

import doctest
import inspect
import logging
import pickle
import pydoc
import re
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

import esco_compendium as ec
from esco_compendium.api.advert_reader import AdvertReader

PUBLIC = {name: getattr(ec, name) for name in ec.__all__}
ADVERTS = pd.DataFrame(
    {
        "id": [7, 8, 9],
        "title": ["Baker", "Welder", None],
        "body": ["You will bake bread.", "You will weld metal and drive a forklift.", np.nan],
    },
    index=["a", "b", "c"],
)


@pytest.fixture(scope="module")
def skills():
    return ec.SkillRanker.load(taxonomy="sample")


@pytest.fixture(scope="module")
def occupations():
    return ec.OccupationRanker.load(taxonomy="sample")


def test_help_lists_every_public_name():
    page = pydoc.render_doc(ec, renderer=pydoc.plaintext)
    assert all(re.search(rf"^    (class )?{name}\(", page, re.MULTILINE) for name in PUBLIC)
    assert (files("esco_compendium") / "py.typed").is_file()


CALLS = [thing for thing in PUBLIC.values() if inspect.isfunction(thing)]
CALLS += [ec.SkillRanker.load, ec.SkillRanker.rank, ec.SkillRanker.extract, ec.Round.register]
CALLS += [
    ec.OccupationRanker.load,
    ec.OccupationRanker.rank,
    ec.OccupationRanker.skills,
    ec.Taxonomy,
    ec.Gate,
]


@pytest.mark.parametrize("call", CALLS, ids=[call.__qualname__ for call in CALLS])
def test_every_parameter_is_explained(call):
    parameters = inspect.signature(call).parameters
    assert all(each.kind != each.VAR_KEYWORD for each in parameters.values())
    assert [name for name in parameters if name != "self" and f" {name}: " not in call.__doc__] == []


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if ">>>" in (thing.__doc__ or "")])
def test_the_example_in_the_docstring(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(
        PUBLIC[name].__doc__, PUBLIC | {"pd": pd, "np": np}, name, "", 0
    )
    assert doctest.DocTestRunner().run(example).failed == 0


def test_a_function_is_evaluated_on_a_named_set_or_a_table(tmp_path, skills):
    result = ec.evaluate({"mine": skills.score}, "sample_trades_validation")
    assert repr(result).startswith("ndcg@100") and result.table("mrr").columns.name == "mrr"
    table = pd.DataFrame(
        {"text": ["a", "b"], "label": [[skills.taxonomy.labels[0]], [skills.taxonomy.labels[1]]]}
    )

    def in_order(texts):
        return np.tile(-np.arange(len(skills.taxonomy)), (len(texts), 1))

    own = ec.evaluate({"mine": in_order}, table, tmp_path / "ledger.jsonl", metric="mrr", taxonomy="sample")
    assert own.table()["mean"]["mine"] == 0.75


def test_a_taxonomy_can_be_searched_and_browsed():
    concepts = [
        ec.Concept("1", "weld", ["join metal"], essential=["w"]),
        ec.Concept("2", "weld tanks", ["join metal"]),
        ec.Concept("3", "bake bread", ["make loaves"]),
    ]
    small = ec.Taxonomy(
        "small", concepts, {"2": ["1"], "1": ["g"]}, {"g": "metalwork"}, related={"w": "welder"}
    )
    assert list(small.search("wel")["label"]) == ["weld", "weld tanks"]
    assert small.search("loaves").iloc[0].tolist()[:3] == ["3", "bake bread", "make loaves"]
    assert small.search("bake bred")["uri"][0] == "3" and small.search("xylophone").empty
    card = small.concept("WELD")
    assert (card.parents, card.children, card.occupations) == (["metalwork"], ["weld tanks"], ["welder"])
    with pytest.raises(ec.UserError, match="several concepts: 'weld', 'weld tanks'"):
        small.concept("join metal")
    assert "baker" in ec.load_taxonomy("sample").concept("bake bread").occupations


def test_an_occupations_skills_by_alias_or_code(occupations):
    baker = next(c for c in occupations.taxonomy.concepts if c.label == "baker")
    for name in (baker.aliases[0].upper(), baker.attributes["code"], baker.uri):
        assert "bake bread" in set(occupations.skills(name)["label"])
    with pytest.raises(ec.UserError, match="did you mean 'baker'"):
        occupations.skills("bakker")


def test_results_join_back_onto_a_table(skills, occupations):
    joined = ADVERTS.join(skills.extract(ADVERTS, column="body")[["label"]])
    assert joined["label"]["a"] == "bake bread" and "weld metal" in set(joined["label"]["b"])
    assert pd.isna(joined["label"]["c"])
    assert list(ADVERTS.join(occupations.rank(ADVERTS, top=1)["label"])["label"][:2]) == ["baker", "welder"]
    indexed = ADVERTS.set_index("id")
    assert list(skills.rank(indexed, top=1, column="body").groupby("id").size().index) == [7, 8, 9]
    with pytest.raises(ec.UserError, match="no column 'advert'"):
        skills.rank(ADVERTS, column="advert")


def test_descriptions_pair_by_index(occupations):
    titles = pd.Series(["Worker", "Worker"], ["a", "b"])
    paired = occupations.rank(titles, 1, ADVERTS["body"][::-1])
    assert list(paired["label"]) == ["baker", "welder"]
    assert list(occupations.rank(ADVERTS[:2].assign(title="Worker"), 1, "body")["label"]) == [
        "baker",
        "welder",
    ]
    with pytest.raises(ec.UserError, match="lacks 'a'"):
        occupations.rank(titles, 1, ADVERTS["body"][1:])


def test_a_dict_is_read_by_its_values(skills):
    found = skills.rank({"weld metal": "Milk the cows"}, top=1)
    assert (found["id"][0], found["label"][0]) == ("weld metal", "milk cows")


def test_a_missing_title_is_empty():
    assert [ec.job_title(value) for value in (None, np.nan, pd.NA)] == ["", "", ""]
    with pytest.raises(ec.UserError, match="of type int"):
        ec.job_title(7)


def test_a_used_ranker_survives_pickling(skills, occupations):
    for ranker, method in ((skills, "extract"), (skills, "rank"), (occupations, "rank")):
        before = getattr(ranker, method)(ADVERTS["body"])
        assert getattr(pickle.loads(pickle.dumps(ranker)), method)(ADVERTS["body"]).equals(before)


def test_threads_share_a_ranker(skills, suite):
    texts = [suite.fit[0].texts[start::4] for start in range(4)] * 2
    fresh = ec.SkillRanker.load(taxonomy="sample")
    with ThreadPoolExecutor(4) as threads:
        for own, found in zip(texts, threads.map(fresh.extract, texts), strict=True):
            pd.testing.assert_frame_equal(found, skills.extract(own), atol=2e-4)


def test_a_reader_survives_its_memory_being_cleared(skills):
    class Forgetful(dict):
        def update(self, new):
            pass  # as if another thread had cleared it at once

    reader = AdvertReader.of(skills.engine)
    object.__setattr__(reader, "_recent", Forgetful())
    assert [r["label"] for r in next(reader.skills(["You will bake bread."]))] == ["bake bread"]


def test_messages_go_through_logging(caplog, capsys):
    with caplog.at_level(logging.INFO, "esco_compendium"):
        table = ec.report(ADVERTS, column="body", taxonomy="sample")
    assert table.attrs["counts"]["adverts counted"] == 2 and capsys.readouterr() == ("", "")
    assert (
        "esco_compendium",
        logging.WARNING,
        "1 row had no text, and is not counted.",
    ) in caplog.record_tuples


def test_discover_takes_a_table(occupations):
    postings = pd.DataFrame({"title": ["Drone Pilot"] * 3 + [None], "company": ["A", "B", "B", None]})
    found = ec.discover(postings, occupations, min_employers=2)
    assert found[["title", "employers", "postings"]].to_numpy().tolist() == [["Drone Pilot", 2, 3]]
