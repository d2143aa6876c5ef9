"""What main offered and stored at each release still works. `released/` holds the record of it."""

import argparse
import importlib
import inspect
import json
import shutil
from pathlib import Path

import pytest

from esco_compendium import Ledger, OccupationRanker, SkillRanker
from esco_compendium.cli.main import build_parser
from esco_compendium.moved import MOVED
from esco_compendium.support.settings import Settings, home

RELEASES = sorted((Path(__file__).parent / "released").iterdir())
each_release = pytest.mark.parametrize("release", RELEASES, ids=[path.name for path in RELEASES])


def named_parameters(thing):
    found = inspect.signature(thing).parameters.values()
    return [p.name for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name != "self"]


@each_release
def test_every_name_imports_and_takes_its_parameters_in_order(release):
    for path, wanted in json.loads((release / "interface.json").read_text())["names"].items():
        module, dotted = path.split(":")
        thing = importlib.import_module(module)
        for part in dotted.split("."):
            thing = getattr(thing, part)
        assert not wanted or named_parameters(thing)[: len(wanted)] == wanted, path


@each_release
def test_every_flag_is_there(release):
    commands = next(a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction)).choices
    for name, flags in json.loads((release / "interface.json").read_text())["flags"].items():
        assert set(flags) <= {flag for action in commands[name]._actions for flag in action.option_strings}


@each_release
def test_a_stored_system_gives_its_answers(release):
    ranker = SkillRanker.load(release / "fitted")
    for answer in map(json.loads, (release / "fitted_answers.jsonl").read_text().splitlines()):
        found = ranker.rank(answer["text"], top=len(answer["results"]))
        assert list(found["uri"]) == [result["uri"] for result in answer["results"]]
        assert list(found["score"]) == pytest.approx([r["score"] for r in answer["results"]], abs=1e-3)


@each_release
def test_a_ledger_verifies_and_takes_new_entries(release, tmp_path):
    for file in release.glob("esco-ledger.*"):
        shutil.copyfile(file, tmp_path / file.name)
    ledger = Ledger(tmp_path / "esco-ledger.jsonl")
    before = ledger.entries()
    ledger.append("note", {"text": "later"})
    assert before and ledger.entries()[:-1] == before


def test_a_program_in_the_released_style_runs(capsys):
    from esco_compendium.app import rows
    from esco_compendium.app.commands import answer_texts
    from esco_compendium.support.cache import code_digest
    from esco_compendium.system import validate

    everything = {}
    exec("from esco_compendium.app.writers import *", everything)
    assert {"write_csv", "open_output", "Columns"} <= everything.keys()
    assert [row.text for row in rows.as_rows(["weld"])] == ["weld"]
    assert validate.__module__ == "esco_compendium.validation"
    assert code_digest("support.text") == code_digest("text.words")
    flags = dict.fromkeys(["input", "column", "id_column", "output", "scheduler"])
    answer_texts(argparse.Namespace(task="title", text=["Senior Cook"], keep=[], format="jsonl", **flags))
    assert json.loads(capsys.readouterr().out)["title"] == "Cook"
    assert OccupationRanker.load("default", "sample", "minilm").rank("Baker")["label"][0] == "baker"
    with pytest.raises(ImportError):
        from esco_compendium.app.rows import never_there  # noqa: F401


def test_settings_may_call_the_deep_system_default(tmp_path):
    overlay = (
        "[system.default]\ndepth = 77\n[system.mine]\nlike = default\n[profile.full]\nsystem = default\n"
    )
    (tmp_path / "mine.ini").write_text(overlay)
    settings = Settings.load(tmp_path / "mine.ini")
    assert settings.systems["default"].depth == settings.systems["mine"].depth == 77
    assert settings.systems[settings.profile("full").system].depth == 77


def test_the_project_itself_uses_no_moved_module():
    gone = [
        name for name in MOVED if not (home() / "esco_compendium" / f"{name.replace('.', '/')}.py").exists()
    ]
    text = "".join(path.read_text() for path in (home() / "nbs").rglob("*.ipynb"))
    assert gone and not [name for name in gone if f"esco_compendium.{name} " in text]
