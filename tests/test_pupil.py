"""The trained encoders: their lessons, their packing, their index, and what ships."""

import json
from dataclasses import replace

import numpy as np
import pytest

from esco_compendium import SkillRanker, UserError, load_taxonomy
from esco_compendium.encoders.loading import load_encoder
from esco_compendium.labels.files import LabelledText, Need
from esco_compendium.labels.lessons import TAUGHT, Lesson, lessons_from, load_lessons
from esco_compendium.lanes.catalogue import Lanes
from esco_compendium.lanes.taught import LINES_WEIGHT, TaughtWindows, lines_of, taught_index
from esco_compendium.members.member import build_network
from esco_compendium.members.packing import pack
from esco_compendium.members.pupil import PupilNetwork, Syllabus, answers, course
from esco_compendium.members.words import WordNetwork
from esco_compendium.study.workshop import run_stage
from esco_compendium.support.arrays import unit
from esco_compendium.support.settings import Checkpoint, Settings
from esco_compendium.taxonomy import Concept, Taxonomy


def test_a_mention_keeps_its_words_through_markup_and_splitting():
    taxonomy = Taxonomy("t", [Concept("a", "weld"), Concept("b", "drive")])
    text = "Duties:\n<li>R&amp;D and <b>welding</b></li><li>No driving</li>"
    needs = [
        Need(word, [uri], role, (text.index(word), text.index(word) + len(word)))
        for word, uri, role in (("welding", "a", "required"), ("driving", "b", "negated"))
    ]
    welding, driving = lessons_from("written_adverts", [LabelledText("1", text, "g", needs=needs)], taxonomy)
    assert [each.text[slice(*each.mentions[0][:2])] for each in (welding, driving)] == ["welding", "driving"]
    assert (welding.heading, welding.grades, driving.grades, driving.asks) == ("Duties:", {0: 4}, {}, False)


def test_a_marked_skill_is_found_only_at_its_place_and_an_unlinked_one_shields_its_words():
    lesson = Lesson("weld and Xero", mentions=[(0, 4, "required", [7]), (9, 13, "required", [])])
    [(concept, grade, mask)], free = answers(lesson, np.array([[0, 8], [5, 13]]))
    assert (concept, grade, list(mask), list(free)) == (7, 4, [True, False], [True, False])


@pytest.mark.parametrize("family", [PupilNetwork, WordNetwork], ids=["pupil", "words"])
def test_a_network_learns_and_its_packed_copy_agrees(family, suite, tmp_path):
    """No stock encoder would take "zorbling" for milking cows, or the heading for a negation."""
    settings, taxonomy, cows = Settings.load(), suite.taxonomy, suite.taxonomy.labels.index("milk cows")
    recipe = settings.members["pupil" if family is PupilNetwork else "words"]
    recipe = replace(recipe, batch=3, rate=5 * recipe.rate)
    network = build_network({recipe.family: family}, recipe, settings.encoders["minilm"])
    lessons = [
        Lesson("zorbling daily", {cows: 4}),
        Lesson("free parking", {}, asks=False),
        Lesson("bake bread", {}, False, [(0, 10, "negated", [])], "Not for you"),
    ]
    facts = run_stage(network, Lanes(taxonomy, settings), lessons * 16, "a test")
    pack(network, facts, tmp_path, taxonomy)
    packed = load_encoder(Checkpoint(str(tmp_path)))
    assert TaughtWindows(taxonomy, packed).score(["zorbling daily"]).argmax() == cows
    text = "You will keep the books and run payroll"
    exact = network._read([text])[0][0].detach().numpy()
    assert (unit(packed.queries([text])[0].tokens) * unit(exact)).sum(axis=1).mean() > 0.98
    tags = packed.queries(["bake bread"])[0].tokens[1] @ packed.heads["tags"][:-1] + packed.heads["tags"][-1]
    assert (tags + packed.queries(["Not for you"])[0].pooled @ packed.heads["heading"]).argmax() == 3


@pytest.mark.parametrize("name", ["pupil", "words"])
def test_eight_bits_do_not_let_a_text_feel_its_neighbours(settings, name):
    encoder = load_encoder(settings.encoders[name])
    texts = ["Weld steel tanks", "Run the payroll", "!!!", "Drive a van"]
    assert all(
        (e.tokens == encoder.encode([t])[0].tokens).all()
        for t, e in zip(texts, encoder.encode(texts), strict=True)
    )


def test_a_later_or_damaged_pupil_is_refused(settings, tmp_path):
    shipped = load_encoder(settings.encoders["pupil"]).index_file.parent
    for number, (text, cause) in enumerate([(json.dumps({"format": 2}), "format 2"), ("{", "damaged")]):
        (folder := tmp_path / str(number)).mkdir()
        for name in ("onnx", "tokenizer.json"):
            (folder / name).symlink_to(shipped / name)
        (folder / "pupil.json").write_text(text)
        with pytest.raises(UserError, match=cause):
            load_encoder(Checkpoint(str(folder)))


def test_the_stock_encoder_gets_the_stock_system():
    ranker = SkillRanker.load(taxonomy="sample", encoder="minilm")
    assert ranker.engine.system == SkillRanker.load("stock", "sample").engine.system


@pytest.mark.usefixtures("real_data")
class TestOnEsco:
    def test_the_shipped_index_is_what_the_stock_encoder_gives(self, settings):
        taxonomy, stock = load_taxonomy(), load_encoder(settings.encoders["minilm"])
        index = taught_index(taxonomy, load_encoder(settings.encoders["pupil"]))
        for number in range(0, len(taxonomy), 1500):
            concept = taxonomy.concepts[number]
            names, lines = (
                unit(stock.concepts(own).sum(axis=0)) for own in (concept.names, lines_of(concept))
            )
            words = stock.concepts([concept.label, concept.described]).sum(axis=0)
            assert unit(words + names + LINES_WEIGHT * lines) @ index[number] > 0.999

    def test_a_line_is_not_in_the_vector_that_it_must_find(self, settings):
        taxonomy = Taxonomy("few", load_taxonomy().concepts[:20])
        syllabus, stock = (
            Syllabus(taxonomy, settings.encoders["minilm"]),
            load_encoder(settings.encoders["minilm"]),
        )
        line, *others = sorted(lines_of(taxonomy.concepts[3]), key=lambda line: len(line) % 8 == 0)
        wanted = unit(syllabus.words[3] + LINES_WEIGHT * unit(stock.concepts(others).sum(axis=0)))
        assert np.allclose(syllabus.vectors(Lesson(line, written_for=3), [3, 4])[0], wanted, atol=1e-3)

    def test_no_held_back_advert_is_in_the_course(self):
        taxonomy = load_taxonomy()
        held = {each.group for name in TAUGHT for each in load_lessons(name, taxonomy, held_back=True)}
        taught = {each.group for each in course(taxonomy, Settings.load().members["pupil"])}
        assert len(held) > 1000 and not held & taught
