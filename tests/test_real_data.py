"""Checks on the public data. They skip when there is no mirror."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from esco_compendium import OccupationRanker, SkillRanker, report
from esco_compendium.api.loading import find_taxonomy
from esco_compendium.encoders.loading import load_encoder
from esco_compendium.encoders.vectors import shipped_shard
from esco_compendium.esco import load_taxonomy
from esco_compendium.io.sources import fetch
from esco_compendium.labels.wordlists import everyday_names
from esco_compendium.suite import Suite, public_set
from esco_compendium.support.arrays import unit
from esco_compendium.support.cache import read_arrays
from esco_compendium.support.settings import Settings, home
from esco_compendium.text.language import LANGUAGES
from esco_compendium.text.words import normalise, tidy

pytestmark = pytest.mark.usefixtures("real_data")


@pytest.fixture(scope="module")
def ranker(real_data):
    return SkillRanker.load()


@pytest.mark.parametrize(
    ("release", "kind", "language", "size"),
    [
        ("esco-1.1.0", "skill", None, 13_891),
        ("esco-1.1.0", "occupation", None, 3_008),
        ("esco-1.1.1", "skill", None, 13_896),
        ("esco-1.0.8", "occupation", None, 2_942),
        ("esco-1.0.8", "occupation", "de", 2_942),
        ("esco-1.2.0", "occupation", None, 3_039),
    ],
)
def test_every_release_is_read(release, kind, language, size):
    taxonomy = load_taxonomy(release, kind, language)
    assert len(taxonomy) == size and taxonomy.language == (language or "en")
    assert all(label == tidy(label) for label in taxonomy.labels)
    assert kind == "skill" or "0110" in {concept.attributes["isco"] for concept in taxonomy.concepts}


def test_the_sets_have_their_published_sizes_and_share_no_sentence():
    suite = Suite(Settings.load().profile("full"))
    sizes = {
        "tech_validation": 75,
        "house_validation": 61,
        "skill_xl": 798,
        "tech_test": 338,
        "house_test": 262,
        "techwolf_test": 326,
    }
    assert {name: len(public_set(name, suite.taxonomy)) for name in sizes} == sizes
    fitted, reported = (
        {normalise(t) for b in sets for t in b.texts}
        for sets in (suite.fit, suite.report + suite.also_report)
    )
    assert not fitted & reported
    assert len(set(suite.load("skill_xl").groups)) == 55


def test_rank_reproduces_the_published_headline(cli):
    """Scored here from the raw files, without the project's benchmark or metric code."""
    recorded = pd.read_csv(home() / "data/results/17_headline.csv", index_col=[0, 1, 2])["mean"]["default"]
    scores = {}
    for task in ("tech_test", "house_test", "techwolf_test"):
        table = pd.read_csv(fetch(f"skill-extraction/{task}.csv")).query(
            "label not in ['LABEL NOT PRESENT', 'UNDERSPECIFIED']"
        )
        gold = table["label"].map(tidy).groupby(table["sentence"].str.strip()).agg(set)
        lines = cli("rank", "--format", "jsonl", "--", *gold.index).lines
        for k in (5, 10):
            hits = [
                len({r["label"] for r in line["results"][:k]} & own) / min(k, len(own))
                for line, own in zip(lines, gold, strict=True)
            ]
            scores[f"rp@{k}", task] = 100 * sum(hits) / len(hits)
    assert scores == pytest.approx({key: recorded[key] for key in scores}, abs=0.7)
    means = pd.Series(scores).groupby(level=0).mean()
    assert means["rp@5"] >= 65 and means["rp@10"] >= 75


@pytest.mark.parametrize(
    ("text", "top", "any_of"),
    [
        ("You will keep the books and run payroll", 3, {"manage payroll"}),
        (
            "LAN/WAN and TCP/IP fault finding",
            5,
            {"ICT communications protocols", "maintain internet protocol configuration"},
        ),
        ("Must lift 20kg sacks during a 12hr shift", 5, {"lift heavy weights"}),
        ("Our web app is written in Vue.js on Node.js", 5, {"JavaScript", "JavaScript Framework"}),
        ("c#", 1, {"C#"}),
        ("C++", 1, {"C++"}),
        ("COMMUNICATION", 1, {"communication"}),
        ("-\u00a0 Direct  musical STAFF ", 1, {"manage musical staff"}),
    ],
)
def test_kinds_of_text_that_other_tools_get_wrong(ranker, text, top, any_of):
    """The expected skills are model-labelled."""
    assert any_of & set(ranker.rank(text, top)["label"])


@pytest.mark.parametrize(
    ("advert", "has", "lacks"),
    [
        ("You model survey results in R or SQL.", {"R", "SQL"}, set()),
        ("Good PowerPoint and Excel skills.", {"use spreadsheets software"}, set()),
        ("You will remove rust from cars.", {"remove rust from motor vehicles"}, set()),
        ("You excel at football.", set(), {"use spreadsheets software"}),
        ("Our R&D lab is in block C.", set(), {"R", "C#", "C++"}),
        (
            "You will debug our compiler, which is in Rust.",
            {"debug software"},
            {"remove rust from motor vehicles"},
        ),
        (
            "<ol><li>Drive a forklift</li><li>Handle customer complaints &amp; refunds</li></ol>",
            {"operate forklift"},
            set(),
        ),
    ],
)
def test_kinds_of_advert_that_other_tools_get_wrong(ranker, advert, has, lacks):
    found = set(ranker.extract(advert)["label"])
    assert has <= found and not lacks & found


def test_boilerplate_has_no_skills(ranker):
    advert = "All qualified applicants are considered, whatever their race or religion. "
    advert += "We offer health insurance and 25 days off."
    assert ranker.extract(advert)["label"].isna().all()


def test_the_shipped_vectors_are_the_encoders(ranker):
    encoder, texts = (
        ranker.engine.lanes.encoder("minilm"),
        [c.described for c in ranker.engine.taxonomy.concepts],
    )
    assert np.allclose(
        read_arrays(shipped_shard(encoder))["vectors"][::700], encoder.concepts(texts[::700]), atol=1e-3
    )


@pytest.mark.parametrize("system", ["default", "fitted"])
def test_an_employer_and_a_town_do_not_hide_the_occupation(system):
    occupations = OccupationRanker.load(system)
    (best,) = occupations.rank("Baker at Kestrel Software, Hull (full time)", top=1).to_dict("records")
    assert (best["label"], best["isco"]) == ("baker", "7512")
    assert "bake goods" in set(occupations.skills(best["uri"]).query("relation == 'essential'")["label"])


GERMAN = {  # model-labelled
    "accountant": "Buchhalterin (m/w/d)",
    "cook": "Erfahrener Koch für unser Restaurant",
    "bricklayer": "Wir suchen Maurer",
    "cashier": "Mitarbeiter an der Supermarktkasse",
}


@pytest.fixture(scope="module")
def some_german(real_data):
    """A thirtieth of the occupations are rivals, to keep this short."""
    uris = {c.label: c.uri for c in load_taxonomy("esco-1.0.8", "occupation").concepts}
    german, wanted = load_taxonomy("esco-1.0.8", "occupation", "de"), [uris[job] for job in GERMAN]
    return replace(
        german, concepts=[c for n, c in enumerate(german.concepts) if n % 30 == 0 or c.uri in wanted]
    )


@pytest.fixture(scope="module", params=[None, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"])
def german_answers(request, some_german):
    ranker = OccupationRanker.load(taxonomy=some_german, encoder=request.param)
    return ranker.rank(GERMAN, top=1, english=True).set_index("id")["english"]


@pytest.mark.parametrize("job", GERMAN)
def test_german_titles_with_a_multilingual_encoder(german_answers, job):
    assert german_answers[job] == job


def test_a_german_slogan_gets_less_confidence_than_a_title(some_german):
    found = OccupationRanker.load(taxonomy=some_german).rank(
        ["Wir freuen uns auf Ihre Bewerbung!", "Koch"], top=1
    )
    assert found["confidence"][0] < 0.3 < found["confidence"][1]


def test_the_assembled_encoder_is_the_published_one():
    from sentence_transformers import SentenceTransformer

    checkpoint = Settings.load().encoders["multilingual"]
    texts = ["buchhalterin", "soudeur à l'arc", "kierowca samochodu ciężarowego"]
    theirs = SentenceTransformer(checkpoint.name, device="cpu").encode(texts, normalize_embeddings=True)
    assert ((unit(load_encoder(checkpoint).concepts(texts)) * theirs).sum(axis=1) > 0.97).all()


def test_every_language_of_esco_has_its_occupations():
    for language in LANGUAGES:
        taxonomy = find_taxonomy(None, "occupation", language, "default")
        assert taxonomy.language == language and len(taxonomy) > 2900


@pytest.mark.parametrize(
    ("title", "any_of"),
    [
        ("GP", {"general practitioner"}),
        ("Receptionist (Maternity Leave Replacement)", {"receptionist"}),
        ("HGV Class 1 Driver - nights", {"cargo vehicle driver"}),
        ("Sparky", {"electrician", "building electrician", "domestic electrician"}),
        ("<b>Payroll</b> Clerk", {"payroll clerk"}),
    ],
)
def test_everyday_titles(title, any_of):
    """The expected occupations are model-labelled."""
    assert OccupationRanker.load().rank(title, top=1)["label"][0] in any_of


def test_a_vague_title_is_sure_only_of_a_group_and_a_slogan_is_no_title():
    found = OccupationRanker.load().rank(["Teacher", "We offer a pension and free parking"], top=1)
    vague = found.iloc[0]
    assert vague["confidence"] < 0.5 < vague["confidence_isco2"] and vague["sure_code"].startswith("23")
    assert pd.isna(found["label"][1])


def test_a_report_folds_languages_and_lists_what_esco_lacks(tmp_path):
    texts = [
        "You must write English well.",
        "Fluent English.",
        "Experience with Docker and Power BI.",
        "Fluent in Amharic.",
    ]
    adverts = pd.DataFrame({"text": [*texts, "Knowledge of Amharic is a plus."], "town": "Hull"})
    table = report(adverts, tmp_path / "r.html", by="town").query("group == 'all adverts'").set_index("skill")
    assert table["mentions"]["English"] == 2 and "write English" not in table.index
    assert {"Docker", "Power BI", "Amharic"} <= set(pd.read_csv(tmp_path / "r_unlisted.csv")["term"])
    assert {"green", "digital", "transversal"} <= set(
        pd.read_csv(tmp_path / "r_collections.csv")["collection"]
    )


def test_a_trade_term_is_found_in_a_sentence(ranker):
    lane, concepts = ranker.engine.lanes["trade_terms"], ranker.taxonomy.concepts
    terms = {n: everyday_names(concepts[n])[:1] for n in range(0, len(concepts), 200)}
    short = {n: own[0] for n, own in terms.items() if own and len(own[0].split()) <= 3}
    assert len(short) > 20 and all(n in lane.hits(f"Zorbling: {term}, zorbling") for n, term in short.items())
