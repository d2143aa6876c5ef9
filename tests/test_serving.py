"""The short cuts that make serving fast give what the long way gives."""

import subprocess
import sys

import lightgbm
import numpy as np
import pytest

from esco_compendium import SkillRanker
from esco_compendium.lanes.static import KnownWindows, StaticWindows
from esco_compendium.members.corpus import Corpus
from esco_compendium.support.arrays import best_first
from esco_compendium.support.cache import mapped
from esco_compendium.support.trees import Trees


@pytest.mark.parametrize("leaves", [2, 8, 15, 33, 64])
@pytest.mark.parametrize("trained_on_missing", [False, True])
def test_stored_trees_score_as_lightgbm_does(leaves, trained_on_missing):
    random = np.random.default_rng(leaves)
    rows = random.normal(size=(3000, 5)).round(1).astype(np.float32)  # many values sit on zero
    targets, holed = rows[:, 0] * rows[:, 1] + np.sin(rows[:, 2]), rows.copy()
    holed[random.random(rows.shape) < 0.15] = np.nan
    options = {"num_leaves": leaves, "min_data_in_leaf": 3, "verbosity": -1}
    booster = lightgbm.train(options, lightgbm.Dataset(holed if trained_on_missing else rows, targets), 25)
    trees, asked = Trees(booster.model_to_string()), np.concatenate([rows, holed, 1e6 * rows[:9]])
    assert np.allclose(trees.predict(asked), booster.predict(asked), atol=1e-9)
    assert np.allclose(trees.gains(), booster.feature_importance("gain"), rtol=1e-4)


def test_a_tree_without_a_split():
    booster = lightgbm.train({"verbosity": -1}, lightgbm.Dataset(np.eye(3), np.array([1.0, 2, 6])), 2)
    assert Trees(booster.model_to_string()).predict(np.eye(3)).tolist() == [3, 3, 3]


def test_the_best_few_are_the_start_of_the_whole_order():
    scores = np.random.default_rng(0).integers(-40, 40, (50, 2003)).astype(np.float32)
    assert (best_first(scores, 30) == np.argsort(-scores, kind="stable")[:, :30]).all()


@pytest.mark.parametrize("system", ["default", "fast"])
def test_a_batch_on_threads_ranks_as_single_texts_do(suite, system):
    texts = list({each.text: 0 for each in Corpus(suite.profile, suite.taxonomy).sentences(260)})
    texts += [suite.taxonomy.labels[5], "zzyzx qwfp"]
    ranker = SkillRanker.load(system, suite.taxonomy)
    together = ranker.rank(texts, top=5)["score"].to_numpy().reshape(-1, 5)
    asked = range(len(texts) - 1, 0, -6), [-2]
    alone = {n: -np.sort(-ranker.score([texts[n]])[0])[:5] for part in asked for n in part}
    # Rounding can carry a value across a tree's threshold, which moves a rare score a little.
    assert np.mean([np.abs(own - together[n]) < 1e-3 for n, own in alone.items()]) > 0.97
    assert np.allclose(together[list(alone)], list(alone.values()), atol=0.2)


def test_known_windows_are_static_windows_of_the_known_words(suite, lanes):
    parts = suite.taxonomy, lanes.encoder("minilm")
    static, known = StaticWindows(*parts), KnownWindows(*parts)
    assert np.allclose(known.score(["weld zzyzx metal"]), static.score(["weld metal"]), atol=1e-4)
    assert np.allclose(known.score(["zzyzx"]), static.score(["zzyzx"]), atol=1e-4)


def test_rank_imports_no_heavy_library():
    code = "import sys; from esco_compendium.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    for _ in ("index", "warm"):
        done = subprocess.run(
            [sys.executable, "-c", code, "rank", "Weld", "--taxonomy", "sample"],
            capture_output=True,
            text=True,
        )
    assert "onnxruntime" in (modules := set(done.stdout.splitlines()[-1].split()))
    assert sorted(modules & {"pandas", "sklearn", "lightgbm", "torch", "pooch", "matplotlib"}) == []


@pytest.mark.parametrize("size", [5000, 1_100_000])
@pytest.mark.parametrize("damage", [lambda b: b[:999], lambda b: b"", lambda b: b[:900] + b"\xff" + b[901:]])
def test_a_damaged_mapped_array_is_rebuilt(empty_cache, size, damage):
    builds = []

    def build():
        builds.append(1)
        return np.arange(size)

    mapped("kind", "key", build)
    assert (mapped("kind", "key", build) == np.arange(size)).all() and len(builds) == 1
    path = empty_cache / "kind/key.npy"
    path.write_bytes(damage(path.read_bytes()))
    assert (mapped("kind", "key", build) == np.arange(size)).all() and len(builds) == 2
