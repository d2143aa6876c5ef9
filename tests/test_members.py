"""The corpus, the training loop, the three families, and members inside a system."""

import json
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder
from sentence_transformers.cross_encoder.losses import LambdaLoss

from esco_compendium import SkillRanker, UserError
from esco_compendium.members import training
from esco_compendium.members.corpus import SKILL, Corpus, _read_frames
from esco_compendium.members.cross import PROMPT, pairs_for
from esco_compendium.members.families import FAMILIES, read_member
from esco_compendium.members.lists import lambda_loss, neighbour_lists, pool_lists
from esco_compendium.members.member import Graded, build_network
from esco_compendium.members.training import Diverged, get_weights, train
from esco_compendium.ranker import Examples
from esco_compendium.storage import save_system
from esco_compendium.study.workshop import MEMBER_FOLDS, run_stage, train_member
from esco_compendium.support.arrays import pick
from esco_compendium.support.settings import Recipe, home
from esco_compendium.system import fit_system

PASSAGES, SKILLS = ["Weld", "You will keep the books and run the payroll every month"], ["weld metal", "C"]


@pytest.fixture
def exact(monkeypatch):
    """32-bit arithmetic, for comparisons with an oracle."""
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", bool)


@pytest.fixture(scope="module")
def corpus(suite):
    return Corpus(suite.profile, suite.fitting_taxonomy)


def test_the_corpus_is_seeded_and_names_its_skills(corpus):
    made = corpus.sentences(200)
    assert made == corpus.sentences(200) != corpus.sentences(200, seed=1)
    assert any(len(s.concepts) > 1 for s in made) and not any("\0" in s.text for s in made)
    words = [
        (s.text.lower(), " ".join([*c.names, c.description]).lower().split())
        for s in made
        for c in [corpus.taxonomy.concepts[s.concepts[0]]]
    ]
    assert np.mean([any(word[:4] in text for word in own if len(word) > 3) for text, own in words]) > 0.9


def test_frames_lose_benchmark_sentences(tmp_path):
    rows = [
        {"tokens": text.split(), "tags_skill": list("OOBIO")}
        for text in ("You will weld tanks daily", "We must milk cows .")
    ]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "b.csv").write_text("sentence\nYou will weld tank daily!\n")
    assert _read_frames([tmp_path / "t.jsonl"], [tmp_path / "b.csv"]) == [f"We must {SKILL}."]


def test_the_public_corpus_takes_the_generators_place(corpus, tmp_path):
    (tmp_path / "d.csv").write_text("sentence,skill\nA dairy hand,milk cows\n")
    (row,) = Corpus(replace(corpus.profile, synthetic=str(tmp_path / "d.csv")), corpus.taxonomy).rows(5, 0)
    assert (row.text, corpus.taxonomy.labels[row.concepts[0]]) == ("A dairy hand", "milk cows")


def test_the_ladder_on_a_line():
    angles = np.linspace(0, 3, 400)
    (made,) = neighbour_lists(
        [SimpleNamespace(text="t", concepts=(0,))], np.stack([np.cos(angles), np.sin(angles)], 1)
    )
    assert Counter(made.grades) == {4: 1, 2: 3, 1: 5, 0: 6}
    assert all(
        g == (4 if c == 0 else 2 if c <= 10 else 1 if c <= 200 else 0)
        for c, g in zip(made.concepts, made.grades, strict=True)
    )


def test_pool_lists_keep_their_rules(examples):
    lists = pool_lists(examples, count=3, size=4, depth=20)
    pools = dict(
        zip([t for b in examples.benchmarks for t in b.texts], examples.pool.concepts[:, :20], strict=True)
    )
    assert len(examples.grades) < len(lists) <= 3 * len(examples.grades)
    for each in lists:
        assert len(each.concepts) == 4 and set(each.concepts) <= set(pools[each.text])
        assert len(set(each.grades)) > 1 and sum(grade >= 2 for grade in each.grades) <= 2
    assert pool_lists(replace(examples, grades=0 * examples.grades), 3, 4, 20) == []


def test_the_loss_is_sentence_transformers(settings):
    model, skills = (
        CrossEncoder(settings.encoders["marco"].name).eval(),
        ["weld metal", "cut steel", "C#", "milk cows", "grind", "paint"],
    )
    scores = torch.tensor(
        model.predict([("Weld tanks", skill) for skill in skills], activation_fn=torch.nn.Identity())
    )
    for grades in map(torch.tensor, ([4, 2, 0, 0, 1, 3], [0, 0, 0, 4, 0, 4])):
        assert lambda_loss(scores, grades).item() == pytest.approx(
            LambdaLoss(model)([["Weld tanks"], [skills]], [grades]).item(), rel=1e-3
        )


@pytest.mark.parametrize("model", ["qwen", "small_causal"])
def test_the_yes_minus_no_head_equals_the_full_logits(exact, tiny, settings, model):
    checkpoint = (settings.encoders | tiny)[model]
    network = build_network(FAMILIES, Recipe("causal", model), checkpoint)
    whole, tokenizer = (
        transformers.AutoModelForCausalLM.from_pretrained(checkpoint.name, dtype=torch.float32),
        network.tokenizer,
    )
    yes, no = tokenizer.convert_tokens_to_ids(["yes", "no"])
    with torch.no_grad():
        prompts = [PROMPT.format(passage=p, skill=s) for p, s in zip(PASSAGES, SKILLS, strict=True)]
        unpadded = [whole(**tokenizer(prompt, return_tensors="pt")).logits[0, -1] for prompt in prompts]
        assert network.judge(PASSAGES, SKILLS).tolist() == pytest.approx(
            [(row[yes] - row[no]).item() for row in unpadded], abs=1e-3
        )


@pytest.mark.parametrize(
    ("family", "model", "four_bit"),
    [
        ("causal", "qwen", False),
        ("causal", "qwen", True),
        ("encoder", "deberta", False),
        ("windows", "minilm", False),
    ],
)
def test_every_family_learns(tiny, settings, lanes, family, model, four_bit):
    recipe = Recipe(family, model, four_bit=four_bit, rate=2e-3, batch=1)
    network, concepts = build_network(FAMILIES, recipe, (settings.encoders | tiny)[model]), np.arange(3)
    assert four_bit == any("4bit" in type(module).__name__ for module in network.modules())
    target = int(network.score(lanes, ["Weld tanks"], concepts[None]).argmin())
    lesson = (
        Graded("Weld tanks", [target], [4])
        if family == "windows"
        else Graded("Weld tanks", [0, 1, 2], [4 * (c == target) for c in range(3)])
    )
    run_stage(network, lanes, [lesson] * 25, "a test")
    assert network.score(lanes, ["Weld tanks"], concepts[None]).argmax() == target


def test_gradients_pass_through_four_bit_layers(tiny):
    gradients = []
    for four_bit in (False, True):
        network = build_network(FAMILIES, Recipe("causal", "qwen", four_bit=four_bit), tiny["qwen"])
        torch.manual_seed(0)
        for name, parameter in training.trainable(network).items():
            parameter.data.normal_(0, 0.02 * ("lora_A" in name))
        with torch.no_grad():
            network.judge(PASSAGES, SKILLS)  # scoring first must not switch to a path without gradients
        network.judge(PASSAGES, SKILLS).sum().backward()
        gradients.append(network.model.layers[0].mlp.up_proj.lora_B["default"].weight.grad.ravel())
    assert torch.cosine_similarity(*gradients, dim=0) > 0.9


def test_an_untrained_window_network_is_the_stock_lane(exact, settings, lanes):
    network, texts = (
        build_network(FAMILIES, Recipe("windows", "minilm", view="centroid"), settings.encoders["minilm"]),
        PASSAGES[1:],
    )
    stock = np.maximum(lanes["token_windows"].score(texts), lanes["centroid"].score(texts))
    assert network.score(lanes, texts, np.arange(len(lanes.taxonomy))[None]) / 20 == pytest.approx(
        stock, abs=2e-3
    )


def test_the_end_of_a_long_text_is_read(settings, lanes):
    text, cows = (
        "We are a firm in the north. " * 100 + "You will milk cows.",
        np.array([lanes.taxonomy.labels.index("milk cows")]),
    )
    (passage,), _ = pairs_for(lanes, Recipe("encoder", "marco"), text, cows)
    assert "milk cows" in passage and len(passage) < 450
    network = build_network(FAMILIES, Recipe("windows", "minilm"), settings.encoders["minilm"])
    assert network.score(lanes, [text], np.arange(len(lanes.taxonomy))[None]).argmax() == cows[0]


class TestLoop:
    def run(self, key, fail_at=None, minutes=1, poison=None):
        torch.manual_seed(0)
        network, seen = torch.nn.Linear(2, 1), []

        def losses(step):
            if step == fail_at:
                raise KeyboardInterrupt
            seen.append(step)
            yield (network(torch.tensor([1.0, step])).sum() - 3) ** 2 * (np.nan if step == poison else 1)

        train(network, range(10), losses, key, 0.1, minutes, "a test")
        return get_weights(network)["weight"].tolist(), seen

    def test_a_resumed_run_ends_as_an_unbroken_one(self, empty_cache, monkeypatch):
        monkeypatch.setattr(training, "SAVE_EVERY", 0)
        with pytest.raises(KeyboardInterrupt):
            self.run("a", fail_at=6)
        assert self.run("a") == (self.run("b")[0], [6, 7, 8, 9]) and self.run("a")[1] == []

    def test_the_budget_and_a_non_finite_loss_stop_it(self, empty_cache, caplog):
        assert self.run("a", minutes=1e-9)[1] == [0] and "time is up" in caplog.text
        with pytest.raises(Diverged, match="step 4 of a test"):
            self.run("b", poison=3)


@pytest.mark.parametrize("family", ["windows", "encoder"])
def test_a_querys_score_does_not_depend_on_its_folds_labels(settings, lanes, corpus, examples, family):
    recipe = Recipe(
        family, "minilm" if family == "windows" else "marco", depth=4, lists=1, size=4, steps=2, rate=1e-2
    )
    (benchmark,) = small = examples.benchmarks[:1]
    own = Examples.of(settings.systems["deep"].but(depth=40), lanes, small)
    held = own.folds(MEMBER_FOLDS, 0) == 0
    queries = [
        replace(q, labels={int(pool[3]): 4}) if out else q
        for q, pool, out in zip(benchmark.queries, own.pool.concepts, held, strict=True)
    ]
    relabelled = replace(benchmark, queries=queries)
    other = Examples([relabelled], own.pool, pick(relabelled.grades, own.pool.concepts))
    first, second = (train_member("m", recipe, FAMILIES, lanes, corpus, each) for each in (own, other))
    assert (first.out_of_fold(own)[held] == second.out_of_fold(other)[held]).all()
    assert (first.out_of_fold(own)[~held] != second.out_of_fold(other)[~held]).any()
    with pytest.raises(UserError, match="other queries"):
        first.out_of_fold(other)


def test_a_system_with_a_member_is_stored_whole(settings, suite, lanes, corpus, examples, tmp_path):
    member = train_member(
        "m", Recipe("windows", "minilm", depth=10, sentences=8), FAMILIES, lanes, corpus, examples
    )
    engine = fit_system(
        settings.systems["deep"].but(depth=40, members=("m",)),
        lanes,
        suite.fit,
        trees=30,
        members={"m": member},
    )
    save_system(engine, tmp_path)
    assert engine.model.ranker.importances()[["member_m_z", "member_m_rank"]].sum() > 0
    assert (SkillRanker.load(tmp_path, lanes.taxonomy).score(PASSAGES) == engine.score(PASSAGES)).all()
    adapter = tmp_path / "members/m/adapter.safetensors"
    adapter.write_bytes(adapter.read_bytes()[:-2] + b"\1\1")
    with pytest.raises(UserError, match="damaged"):
        SkillRanker.load(tmp_path, lanes.taxonomy)


def test_the_shipped_members(settings):
    folders = sorted((home() / "data/members").iterdir())
    assert len(folders) >= 3 and all(
        read_member(f).recipe == settings.load().members[f.name] and (f / "README.md").exists()
        for f in folders
    )
    assert sum(path.stat().st_size for path in (home() / "data").rglob("*.safetensors")) <= 40e6


def test_best_answers_and_falls_back_on_a_bare_taxonomy(cli, tmp_path):
    (line,) = cli(
        "rank", "Weld steel tanks", "--system", "best", "--taxonomy", "sample", "--format", "jsonl"
    ).lines
    assert line["results"][0]["label"] == "weld metal"
    (tmp_path / "t.csv").write_text("label\nwelding\nbaking\n")
    run = cli("rank", "Weld steel tanks", "--system", "best", "--taxonomy", tmp_path / "t.csv")
    assert "uses default instead" in run.err and "welding" in run.out
