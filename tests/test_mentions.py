"""Roles, headings and markup, and one skill for one mention. Expected skills are model-labelled."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from esco_compendium import SkillRanker, UserError
from esco_compendium.adverts.mentions import one_for_each
from esco_compendium.labels.files import MENTION_ROLES
from esco_compendium.text.headings import under_headings

NAMES = {"Java", "JavaScript", "SQL", "PowerPoint"}


@pytest.mark.parametrize(
    ("advert", "sentences"),
    [
        ('<p title="1 > 0">Use <abbr>SQL</abbr> and <ins>Java</ins></p>', ["Use SQL and Java"]),
        ("Use List<String> and vector<int>", ["Use List<String> and vector<int>"]),
        ("<style>p > a {}</style><!-- weld -->Cook<![x", ["Cook<![x"]),
        ("Good at book-\nkeeping and Power-\r\nPoint", ["Good at bookkeeping and PowerPoint"]),
        ("stock con\u00adtrol", ["stock control"]),
        ("our toolsJavaScriptSQLWe cook", ["our tools", "JavaScript", "SQL", "We cook"]),
        ("JavaLinux", ["Java", "Linux"]),
        ("iPhone, macOS, eCommerce, HubSpot, PowerPoint", ["iPhone, macOS, eCommerce, HubSpot, PowerPoint"]),
    ],
)
def test_a_scraped_advert_is_mended(advert, sentences):
    assert [sentence.text for sentence, _ in under_headings(advert, NAMES)] == sentences


@pytest.mark.parametrize(
    ("advert", "heading"),
    [
        ("Nice to have:\nWelding", "Nice to have:"),
        ("## Our perks\n\n- Gym\n- Welding", "Our perks"),
        ("<p><b>Bonus points</b></p><ul><li><p>Welding</p></li></ul>", "Bonus points"),
        ("Duties\n- Cook\n\nA plus\n- Welding", "A plus"),
        ("Benefits: Welding", "Benefits:"),
        (f"Perks:\n- Gym\n\n{'And so ' * 8}on. Welding", ""),
    ],
)
def test_a_sentence_knows_its_heading(advert, heading):
    assert {sentence.text: own for sentence, own in under_headings(advert)}["Welding"] == heading


def test_only_a_kept_reading_suppresses_another():
    overlap = np.array([[[1, 0.9, 0], [0.9, 1, 0.9], [0, 0.9, 1]]] * 2)
    exact = np.array([[0.9, 0.5, 0.1], [0.5, 0.9, 0.1]])
    assert one_for_each(exact, overlap, 0.5).tolist() == [[True, False, True], [False, True, False]]


def test_roles_are_chosen_by_a_flag(cli):
    def found(*flags):
        advert = "You will bake bread. You do not need to drive a forklift."
        (line,) = cli("extract", advert, "--taxonomy", "sample", "--format", "jsonl", *flags).lines
        return {result["label"]: result["role"] for result in line["results"]}

    assert found() == {"bake bread": "required"}
    assert found("--roles", "negated", "context") == {"drive a forklift": "negated"}
    cli("extract", "Weld", "--taxonomy", "sample", "--roles", "optional").refused("optional", "desirable")


def test_a_system_without_roles_says_so():
    stock = SkillRanker.load("stock", "sample")
    assert list(stock.extract("You will milk the cows")["role"]) == ["required"]
    with pytest.raises(UserError, match="cannot tell roles"):
        stock.extract("Weld", roles=["negated"])


def test_a_users_own_column_of_roles_is_kept(cli, tmp_path):
    (tmp_path / "in.csv").write_text("role,text\nBaker,You will bake bread\n")
    cli(
        "extract",
        "--input",
        tmp_path / "in.csv",
        "--keep",
        "role",
        "--taxonomy",
        "sample",
        "--output",
        tmp_path / "o.csv",
    )
    assert pd.read_csv(tmp_path / "o.csv")[["role", "skill_role"]].values.tolist() == [["Baker", "required"]]


@pytest.fixture(scope="module")
def ranker(real_data):
    return SkillRanker.load()


@pytest.mark.parametrize(
    ("advert", "label", "role"),
    [
        ("You must write SQL every day.", "SQL", "required"),
        ("Spanish would be an advantage.", "Spanish", "desirable"),
        ("Desirable:\n- Spanish\n- Welding", "Spanish", "desirable"),
        ("You hold a degree in chemistry.", "chemistry", "qualification"),
        ("You need not know any PHP.", "PHP", "negated"),
        ("Web Developer\n- PHP is not needed", "PHP", "negated"),
        ("Requirements:\n- Spanish is a plus", "Spanish", "desirable"),
        ("What we offer:\n- Free French lessons\n- A pension", "French", "context"),
    ],
)
def test_each_role_is_read(ranker, advert, label, role):
    found = ranker.extract(advert, roles=MENTION_ROLES)
    assert dict(zip(found["label"], found["role"], strict=True)).get(label) == role


def test_a_name_may_have_a_version_or_end_a_long_run_on(ranker):
    advert = "we do " + "this and that as well as " * 30 + "coding in C++17"
    assert "C++" in set(ranker.extract(advert)["label"])


CASES = [
    case
    for name in ("skills", "texts")
    for case in map(json.loads, (Path(__file__).parent / f"cases/{name}.jsonl").read_text().splitlines())
    if case["command"] != "occupation"
]
MISSED = ("They answer telephone", "Greet customers")


def mark(case):
    missed = [pytest.mark.xfail(reason="a known miss", strict=True)] * case["text"].startswith(MISSED)
    return pytest.param(case, marks=missed, id=case["text"][:40])


@pytest.mark.parametrize("case", list(map(mark, CASES)))
def test_kinds_of_text_that_went_wrong(ranker, case):
    found = list(getattr(ranker, case["command"])(case["text"])["label"].dropna())
    assert set(case.get("has", ())) <= set(found) and not set(case.get("lacks", ())) & set(found)
    assert "none" not in case or not found
    assert "first" not in case or found[0] == case["first"]
    assert "once" not in case or found.count(case["once"]) == 1
    assert "any_in_top5" not in case or set(case["any_in_top5"]) & set(found[:5])


@pytest.mark.parametrize(
    "system",
    ["stock", pytest.param("default", marks=pytest.mark.xfail(reason="takes TIG welding", strict=True))],
)
def test_the_general_skill_comes_before_the_special_one(system):
    assert SkillRanker.load(system, "sample").rank("Weld tanks")["label"][0] == "weld metal"


@pytest.mark.parametrize(
    "above",
    [
        "Acme Ltd\n",
        "Chef de Partie\n- ",
        "<h1>Yard Hand</h1><li>",
        "Northgate Foods\n\n- ",
        "<p>Great pay and pension.</p><li>",
        "About us\nWe are a wholesaler.\n",
        "About us:\nWe are a wholesaler. ",
        "Benefits:\n- Pension\n",
    ],
)
def test_a_duty_is_not_lost_to_what_stands_above_it(ranker, above):
    assert "operate forklift" in set(ranker.extract(f"{above}Drive a forklift.")["label"])


@pytest.mark.parametrize(
    "text", ["Experience in R&D", "R & D engineer wanted", "Knows the R-value of insulation"]
)
def test_a_letter_of_another_word_is_no_name(ranker, text):
    assert "R" not in set(ranker.extract(text, threshold=0.01)["label"])


PAINTER = "You will paint surfaces with a roller. You will clean painting equipment."
BAKER = "You will bake bread and pastries. You will knead dough."


def score_of(ranker, label, *sentences):
    found = ranker.extract(" ".join(sentences), threshold=0.01)
    return found.set_index("label")["score"][label]


@pytest.mark.parametrize(
    ("label", "sentence", "own", "other"),
    [
        ("sand between coats", "You will sand between coats.", PAINTER, BAKER),
        ("decorate pastry for special events", "You will decorate cakes for weddings.", BAKER, PAINTER),
    ],
)
def test_a_skill_is_likelier_in_an_advert_of_its_trade(ranker, label, sentence, own, other):
    alone = score_of(ranker, label, sentence)
    assert score_of(ranker, label, other, sentence) < alone < score_of(ranker, label, own, sentence)
    assert score_of(ranker, label, sentence, sentence) == alone


def test_the_trade_of_one_advert_does_not_reach_the_next(ranker):
    together = ranker.extract([PAINTER, BAKER]).query("id == 2")
    assert list(together["score"]) == list(ranker.extract(BAKER)["score"])
