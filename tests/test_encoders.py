import logging
import os
import subprocess
import sys

import numpy as np
import pytest

from esco_compendium import OccupationRanker, SkillRanker
from esco_compendium.encoders.graph import Graph, looked_up, write_graph
from esco_compendium.encoders.loading import load_encoder
from esco_compendium.encoders.onnx_model import OnnxEncoder
from esco_compendium.encoders.torch_model import TorchEncoder
from esco_compendium.encoders.vectors import stored_vectors
from esco_compendium.lanes.attention import Attention
from esco_compendium.lanes.dense import Cosine, windows
from esco_compendium.support.arrays import unit
from esco_compendium.support.settings import Checkpoint

TEXTS = [
    "Keep the books",
    "C++ & Ünïcode, 25kg!",
    "",
    "You will weld pipes and answer the telephone in French.",
]


@pytest.fixture(scope="module")
def onnx(settings):
    return load_encoder(settings.encoders["minilm"])


@pytest.fixture(scope="module")
def torch(onnx):
    return load_encoder(Checkpoint(onnx.checkpoint.name))


def test_the_two_back_ends_agree_with_sentence_transformers(onnx, torch):
    assert isinstance(onnx, OnnxEncoder) and isinstance(torch, TorchEncoder)
    assert np.allclose(onnx.concepts(TEXTS), torch.model.encode(TEXTS), atol=1e-5)
    for light, heavy in zip(onnx.queries(TEXTS), torch.queries(TEXTS), strict=True):
        assert np.allclose(light.tokens, heavy.tokens, atol=1e-4) and (light.spans == heavy.spans).all()
        assert np.allclose(light.pooled, heavy.pooled, atol=1e-5)


def test_a_long_text_is_read_to_its_end(onnx):
    text = "and so on " * 300 + "welding"
    (encoded,) = onnx.queries([text])
    assert text[slice(*encoded.spans[-2])] == "welding" and len(encoded.tokens) == len(encoded.spans) > 900


def test_a_prefix_is_encoded_but_is_never_evidence(onnx):
    (prefixed,) = onnx.encode(["weld"], "query: ")
    assert np.allclose(prefixed.pooled, onnx.concepts(["query: weld"]), atol=1e-6)
    assert "".join("weld"[start:end] for start, end in prefixed.spans) == "weld"


def test_a_routed_model_uses_its_named_branch(torch, suite, tmp_path):
    """JobBERT-v2's architecture: one trunk, and a head for each kind of text."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.models import Dense, Router

    heads = Router({"anchor": [Dense(384, 16)], "positive": [Dense(384, 16)]})
    model = SentenceTransformer(modules=[torch.model[0], torch.model[1], heads])
    model.save(str(tmp_path))
    lane = Cosine(suite.taxonomy, load_encoder(Checkpoint(str(tmp_path), branch="positive")), "label")
    queries, labels = (
        model.encode(t, task="positive", normalize_embeddings=True) for t in (TEXTS, suite.taxonomy.labels)
    )
    assert np.allclose(lane.score(TEXTS), queries @ labels.T, atol=2e-3)


def test_the_attention_lane_equals_workrbs_context_match(torch, suite):
    from workrb.models.bi_encoder import ConTeXTMatchModel
    from workrb.types import ModelInputType

    kinds = ModelInputType.SKILL_SENTENCE, ModelInputType.SKILL_NAME
    theirs = ConTeXTMatchModel(torch.checkpoint.name).compute_rankings(TEXTS, suite.taxonomy.labels, *kinds)
    assert np.allclose(Attention(suite.taxonomy, torch).score(TEXTS), theirs.numpy(), atol=1e-3)


def test_stored_vectors_encode_only_what_is_new_or_damaged(onnx, empty_cache, monkeypatch):
    asked, encode = [], onnx.concepts
    monkeypatch.setattr(onnx, "concepts", lambda texts: asked.append(list(texts)) or encode(texts))
    first = stored_vectors(onnx, ["weld", "cook"])
    (shard,) = empty_cache.rglob("*.npz")
    assert (stored_vectors(onnx, ["cook", "sing", "weld"])[[2, 0]] == first).all()
    shard.write_bytes(shard.read_bytes()[:-40])
    assert (stored_vectors(onnx, ["weld", "cook", "sing"])[:2] == first).all()
    assert asked == [["cook", "weld"], ["sing"], ["cook", "weld"]]


def test_an_unreachable_model_gets_one_line(tmp_path, empty_cache):
    code = "from esco_compendium.cli.main import main\n"
    code += "raise SystemExit(main(['rank', 'weld', '--taxonomy', 'sample']))"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=offline, capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "cannot get the model" in done.stderr


def saved(tmp_path, *modules, **options):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(modules=list(modules), **options)
    model.save(str(tmp_path))
    return model


def test_a_projection_head_is_applied_to_windows_and_titles_take_the_anchor(torch, suite, tmp_path):
    from sentence_transformers.models import Dense, Router

    heads = Router({"anchor": [Dense(384, 512)], "positive": [Dense(384, 512)]})
    model = saved(tmp_path, torch.model[0], torch.model[1], heads)
    for ranker, branch in ((SkillRanker, "positive"), (OccupationRanker, "anchor")):
        loaded = ranker.load(taxonomy="sample", encoder=tmp_path)
        encoder = loaded.engine.lanes.encoder("minilm")
        assert np.allclose(encoder.concepts(TEXTS), model.encode(TEXTS, task=branch), atol=1e-4)
        (encoded,) = encoder.queries(["Night baker"])
        whole = windows(encoded.tokens, encoded.spans, [99], head=encoder)
        assert np.allclose(whole.vectors, unit(encoded.pooled), atol=1e-4)
        assert "bake" in loaded.rank("Night baker to bake bread", top=1)["label"][0]


def test_static_embeddings(torch, tmp_path):
    from sentence_transformers.models import StaticEmbedding

    table = torch.model[0].auto_model.embeddings.word_embeddings.weight.detach()
    (static := StaticEmbedding(torch.model.tokenizer, table)).tokenizer.no_truncation()
    model = saved(tmp_path, static)
    texts = [*TEXTS, "weld and so on " * 300]
    assert np.allclose(
        load_encoder(Checkpoint(str(tmp_path))).concepts(texts), model.encode(texts), atol=1e-5
    )
    ranker = SkillRanker.load(taxonomy="sample", encoder=tmp_path)
    assert ranker.rank("You will milk the cows", top=1)["label"][0] == "milk cows"


@pytest.mark.parametrize("pooled_too", [True, False])
def test_a_default_prompt_is_used(torch, tmp_path, pooled_too):
    from sentence_transformers.models import Pooling

    prompt = {"prompts": {"job": "About work: "}, "default_prompt_name": "job"}
    model = saved(tmp_path, torch.model[0], Pooling(384, include_prompt=pooled_too), **prompt)
    encoder = load_encoder(Checkpoint(str(tmp_path)))
    for ours in (encoder.concepts(TEXTS), [each.pooled for each in encoder.queries(TEXTS)]):
        assert np.allclose(ours, model.encode(TEXTS), atol=1e-4)


def test_packing_a_graph_leaves_logging_as_it_was(tmp_path, monkeypatch):
    add = Graph()
    tokens = add("MatMul", looked_up(add, np.eye(4, dtype=np.float32)), np.eye(4, dtype=np.float32))
    with monkeypatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        write_graph(add, tokens, 4, tmp_path / "model.onnx")
        assert logging.root.handlers == [] and (tmp_path / "model.onnx").is_file()
