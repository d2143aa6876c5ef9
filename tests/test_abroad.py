"""Skills in other languages, on a sixth of ESCO. The expected skills are model-labelled."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from esco_compendium import SkillRanker, load_labels, load_taxonomy
from esco_compendium.adverts.abroad import translated_sentences
from esco_compendium.labels.files import labels_folder, stored_rows
from esco_compendium.lanes.dense import TokenWindows

pytestmark = pytest.mark.usefixtures("real_data")
WANTED = {"operate forklift", "English", "lay bricks"}


def a_sixth(language):
    english = load_taxonomy()
    kept = {c.uri for n, c in enumerate(english.concepts) if n % 6 == 0 or c.label in WANTED}
    whole = load_taxonomy(language=language)
    return replace(whole, concepts=[c for c in whole.concepts if c.uri in kept])


@pytest.fixture(scope="module")
def french(real_data):
    return SkillRanker.load(taxonomy=a_sixth("en"), language="fr")


def test_a_german_advert_gives_each_skill_with_its_own_words(real_data):
    advert = "Sie bedienen den Gabelstapler und haben gute Englischkenntnisse. Wir bieten 30 Tage Urlaub."
    found = SkillRanker.load(taxonomy=a_sixth("de")).extract(advert, english=True).set_index("english")
    assert "Gabelstapler" in found["evidence"]["operate forklift"]
    assert "Englisch" in found["evidence"]["English"] and "Gabelstapler" not in found["evidence"]["English"]
    assert found["end"].max() <= advert.index("Wir")


@pytest.mark.parametrize(
    ("text", "skills"),
    [
        ("Pose de briques et de parpaings", ["lay bricks"]),
        ("Nous offrons une mutuelle et des tickets.", []),
        ("Vous parlez couramment anglais.", ["English"]),
    ],
)
def test_a_french_advert_gets_english_skills(french, text, skills):
    assert list(french.extract(text)["label"].dropna()) == skills


def test_the_lent_index_beats_the_labels_alone(french):
    whole = load_taxonomy()
    position = {whole.position[uri]: n for uri, n in french.taxonomy.position.items()}
    pairs = [
        (each.text, position[concept])
        for each in translated_sentences(whole)
        for concept in each.clusters
        if concept in position
    ][:200]
    texts, right = zip(*pairs, strict=True)
    lent = french.engine.lanes["lent_windows"]
    plain = TokenWindows(lent.taxonomy, lent.encoder, "label", sizes=lent.sizes, stride=lent.stride)

    def mean_reciprocal_rank(scores):
        return np.mean(1 / (scores >= scores[range(len(right)), right][:, None]).sum(axis=1))

    assert mean_reciprocal_rank(lent.score(texts)) > mean_reciprocal_rank(plain.score(texts))


def test_a_vocabulary_of_ones_own_needs_no_index(tmp_path):
    labels = ["souder des tuyaux", "tenir la comptabilité", "conduire un camion", "soigner les animaux"]
    pd.DataFrame({"label": labels}).to_csv(tmp_path / "own.csv", index=False)
    ranker = SkillRanker.load(taxonomy=tmp_path / "own.csv", language="fr")
    assert ranker.extract("Vous tiendrez la comptabilité.", threshold=0, top=1)["label"][0] == labels[1]


def test_a_translation_of_the_trade_test_keeps_its_labels_and_is_never_taught():
    english = {each.id: each for each in load_labels("trade_sentences")}
    translated = load_labels("translated_trade")
    for each in translated:
        original = english[each.group]
        assert (each.needs, each.part) == (original.needs, original.part) and each.text != original.text
    assert not {each.text for each in translated} & {each.text for each in load_labels("translated_adverts")}


@pytest.mark.parametrize(
    "path", sorted(labels_folder().glob("written_t*s_??.jsonl")), ids=lambda path: path.stem
)
def test_a_languages_list_names_only_concepts_of_esco(path):
    pillar, release, size = (
        ("skill", "esco-1.1.0", 4500) if "terms" in path.stem else ("occupation", "esco-1.0.8", 2942)
    )
    rows = {row[pillar]: row["names"] for _, row in stored_rows(path.stem)}
    known = {uri.rpartition("/")[2][:8] for uri in load_taxonomy(release, pillar).position}
    assert len(rows) == size and set(rows) <= known
    assert all(names and all(name == name.strip() != "" for name in names) for names in rows.values())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Vous assurez la conduite de chariot élévateur sur le quai.", "chariot élévateur"),
        ("Tendrás que conducir la carretilla elevadora en el almacén.", "carretilla elevadora"),
        ("Do Twoich zadań należy obsługa wózka widłowego w magazynie.", "wózka widłowego"),
        ("Je gaat heftruck rijden in ons magazijn.", "heftruck"),
    ],
)
def test_a_trades_own_word_is_found_where_it_stands(french, text, words):
    (best,) = french.rank(text, top=1).to_dict("records")
    assert best["label"] == "operate forklift" and words in best["evidence"] and len(best["evidence"]) < 35
