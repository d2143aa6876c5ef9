"""The paper profile, on local stand-ins for the data and the models that it names."""

import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest
import torch

from esco_compendium.members.corpus import Corpus, public_sentences
from esco_compendium.suite import GRADED, Suite
from esco_compendium.support.settings import Settings, home

WINNERS_MODELS = "curriculum", "context", "jobbert", "deberta", "qwen_4b", "qwen_8b"


def write_settings(path, sections):
    lines = [
        f"[{name}]\n" + "".join(f"{k} = {v}\n" for k, v in own.items()) for name, own in sections.items()
    ]
    path.write_text("".join(lines))
    return path


def on_the_sample(folder):
    return {
        "taxonomy": "sample",
        "occupations": "sample",
        "titles": "sample",
        "postings": 0,
        "graded_folder": folder / "graded",
        "synthetic": folder / "synthetic.csv",
    }


def test_all_that_is_lacking_is_listed_at_once(cli, tmp_path):
    for role in WINNERS_MODELS:
        (tmp_path / role).mkdir()
    for name in GRADED.values():
        (tmp_path / "graded" / name.split("/")[1]).mkdir(parents=True)
    (tmp_path / "synthetic.csv").touch()
    sections = {
        "encoders": {role: tmp_path / role for role in WINNERS_MODELS},
        "profile.paper": on_the_sample(tmp_path),
    }
    run = cli("reproduce", "--profile", "paper", "--settings", write_settings(tmp_path / "s.ini", sections))
    paper = Settings.load().profile("paper")
    run.refused(*paper.fit, *paper.report, "synthetic.csv", *(str(tmp_path / m) for m in WINNERS_MODELS))
    assert ("CUDA GPU" in run.err) != torch.cuda.is_available() and len(run.err.splitlines()) == 1


@pytest.mark.slow
def test_every_chapter_runs_on_stand_ins(cli, tmp_path, tiny, suite):
    for number, name in enumerate(GRADED.values()):
        sample = home() / "data/sample/beir" / ("trades", "office")[number % 2]
        shutil.copytree(sample, tmp_path / "graded" / name.split("/")[1])
    rows = [
        {"sentence": each.text, "skill": suite.taxonomy.labels[each.concepts[0]]}
        for each in Corpus(suite.profile, suite.taxonomy).sentences(200)
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "synthetic.csv", index=False)
    small = {"seeds": 2, "gate_seeds": 2, "gate_folds": 3, "folds": 3, "bag": 2, "trees": 20}
    small |= {"member_steps": 2, "member_depth": 5, "tagger_titles": 200, "gpu": "no", "known_value": ""}
    minilm = Settings.load().encoders["minilm"].name
    encoders = dict.fromkeys(["curriculum", "context", "jobbert", "mpnet"], minilm)
    encoders |= {"deberta": tiny["deberta"].name, "qwen_4b": tiny["qwen"].name, "qwen_8b": tiny["qwen"].name}
    encoders["multilingual"] = minilm
    sections = {"encoders": encoders, "profile.paper": on_the_sample(tmp_path) | small}
    settings = write_settings(tmp_path / "s.ini", sections)
    run = cli("reproduce", "--profile", "paper", "--settings", settings, "--out", tmp_path / "out")
    assert run.status == 0, run.err
    (manifest,) = json.loads((tmp_path / "out/data/manifest.json").read_text())["runs"]
    assert list(manifest["chapters"]) == Settings.load().project["chapters"].split()
    sets = pd.read_csv(tmp_path / "out/data/results/02_sets.csv")["set"]
    assert sets.str.startswith("graded_").all()


def test_a_model_without_safetensors_is_found_before_the_run(cli, tmp_path, tiny):
    shutil.copytree(tiny["deberta"].name, tmp_path / "model")
    (tmp_path / "model/model.safetensors").rename(tmp_path / "model/pytorch_model.bin")
    settings = write_settings(tmp_path / "s.ini", {"encoders": {"marco": tmp_path / "model"}})
    cli("reproduce", "--profile", "sample", "--settings", settings).refused("no model.safetensors")


def test_binary_labels_are_noticed_and_count_as_human_ones(tmp_path, suite, caplog):
    folder = tmp_path / GRADED["tech"].split("/")[1]
    shutil.copytree(home() / "data/sample/beir/trades", folder)
    qrels = pd.read_csv(folder / "qrels/test.tsv", sep="\t")
    qrels.assign(score=(qrels["score"] == 4).astype(int)).to_csv(
        folder / "qrels/test.tsv", sep="\t", index=False
    )
    local = Suite(replace(suite.profile, graded_folder=str(tmp_path)))
    assert len(set(local.load("graded_tech_validation").grades.flat)) > 2 and not caplog.text
    binary = local.load("graded_tech_test")
    assert (binary.grades == 4 * (suite.load("sample_trades_test").grades == 4)).all()
    assert "binary labels" in caplog.text and "binary" in binary.labelled_by


def test_synthetic_rows_with_an_unknown_skill_are_skipped_and_counted(tmp_path, suite, caplog):
    (tmp_path / "s.csv").write_text("sentence,skill\nWeld it,weld metal\nHerd them,herd cats\n")
    assert [each.text for each in public_sentences(str(tmp_path / "s.csv"), suite.taxonomy)] == ["Weld it"]
    assert "1 of the 2 rows" in caplog.text
