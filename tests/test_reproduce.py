import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest

from esco_compendium.study.chapters import ChapterFailed, run_chapter, with_kernels
from esco_compendium.study.context import Study, output_root, over_seeds
from esco_compendium.study.manifest import Bookmark, enter
from esco_compendium.study.remembered import RUN_KEY, remembered
from esco_compendium.study.reproduce import choose_chapters
from esco_compendium.support.cache import RECHECK_SINCE
from esco_compendium.support.errors import Drift
from esco_compendium.support.settings import Settings, home


def test_every_chapter_runs_on_the_sample(cli, tmp_path):
    run, chapters = (
        cli("reproduce", "--profile", "sample", "--out", tmp_path),
        Settings.load().project["chapters"].split(),
    )
    assert run.status == 0, run.err
    assert re.findall(r"\[\d+/\d+\] (\w+)", run.err) == chapters
    assert sorted(path.stem for path in (tmp_path / "nbs").iterdir()) == chapters
    for folder in ("figures", "data/results"):
        assert {p.name for p in (tmp_path / folder).iterdir()} == {
            p.name for p in (home() / folder).iterdir()
        }
    sets = pd.read_csv(tmp_path / "data/results/02_sets.csv")
    assert "sample_trades_test" in set(sets["set"]) and "tech_test" not in set(sets["set"])
    (manifest,) = json.loads((tmp_path / "data/manifest.json").read_text())["runs"]
    minilm = Settings.load().encoders["minilm"]
    assert list(manifest["chapters"]) == chapters and manifest["models"][minilm.onnx] == minilm.revision
    assert manifest["packages"]["pandas"] == pd.__version__ and "sample_trades_test" in manifest["data"]


def test_a_killed_run_goes_on_where_it_stopped(cli, tmp_path):
    arguments = ["reproduce", "--profile", "sample", "--only", "01", "02", "03", "--out", tmp_path]
    command = Path(sys.executable).with_name("esco-compendium")
    with psutil.Popen([command, *arguments], stderr=subprocess.PIPE, text=True) as first:
        assert any(line.startswith("[2/3]") for line in first.stderr)
        for process in [first, *first.children(recursive=True)]:
            process.kill()
    again = cli(*arguments)
    assert again.status == 0 and re.findall(r"\[\d/3\] (\w+)", again.err) == ["02_benchmarks", "03_metrics"]
    assert len(list((tmp_path / "nbs").iterdir())) == 3 and not (tmp_path / "unfinished").exists()


def test_a_run_resumes_only_if_nothing_has_changed(tmp_path):
    def progress(overlay="", data="a hash"):
        (tmp_path / "s.ini").write_text(overlay)
        return Bookmark(tmp_path / "progress.json", tmp_path, Settings.load(tmp_path / "s.ini"), data)

    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/01.png").touch()
    progress().note(["01_esco"])
    assert progress().finished() == ["01_esco"]
    assert progress("[profile.quick]\ntrees = 7").finished() == progress(data="another").finished() == []
    (tmp_path / "figures/01.png").unlink()
    assert progress().finished() == []


def test_the_manifest_keeps_each_chapters_latest_surroundings(tmp_path):
    for chapter, cores in (("01", 2), ("02", 2), ("03", 4), ("01", 8), ("03", 8)):
        enter(tmp_path / "m.json", {"cores": cores}, chapter, 1.2)
    assert json.loads((tmp_path / "m.json").read_text())["runs"] == [
        {"chapters": {"02": 1}, "cores": 2},
        {"chapters": {"01": 1, "03": 1}, "cores": 8},
    ]


def write_notebook(path, *codes):
    cells = [nbformat.v4.new_code_cell(code) for code in codes]
    kernel = {"name": "python3", "language": "python", "display_name": "python3"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    return path


def test_a_result_is_remembered_until_something_before_it_changes(tmp_path, empty_cache):
    table = tmp_path / "data/results/98_given.csv"
    table.parent.mkdir(parents=True)

    def draw(key="run", before="1", after="1", given="1", recheck=False):
        table.write_text(f"x\n{given}\n")
        source = write_notebook(
            tmp_path / "99_draw.ipynb",
            f"import uuid\nfrom esco_compendium.study.context import Study\nx = {before}",
            f"study = Study('99', 'sample', out={str(tmp_path)!r}, recheck=recheck)\nstudy.read('98_given')",
            "print(study.remember(lambda: uuid.uuid4().hex))",
            after,
        )
        for _, kernel in with_kernels([source], {RUN_KEY: key}):
            run_chapter(source, {"recheck": recheck}, tmp_path, kernel)
        return nbformat.read(tmp_path / "nbs" / source.name, 4).cells[2].outputs[0].text

    first = draw()
    assert draw(after="2") == first
    assert first not in (draw(key="another"), draw(before="2"), draw(given="2"), draw(recheck=True))
    assert draw(key="") != draw(key="")


def test_stranded_results_are_dropped_and_damaged_ones_rebuilt(empty_cache):
    folder = empty_cache / "chapters/99"
    for key in ("used", "stranded", "damaged"):
        remembered("99", key, lambda: 1)
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    assert remembered("99", "used", lambda: 2) == 1
    (folder / "damaged.npz").write_bytes(b"PK")
    assert remembered("99", "damaged", lambda: 2) == 2
    assert {path.stem for path in folder.iterdir()} == {"used", "damaged"}


def test_a_failure_names_the_chapter_and_the_cell(tmp_path):
    write_notebook(tmp_path / "99_bad.ipynb", "x = 1", "# why\nshare = x / 0")
    with pytest.raises(
        ChapterFailed, match=r"99_bad failed in cell \[2\] \(share = x / 0\): ZeroDivisionError"
    ):
        run_chapter(tmp_path / "99_bad.ipynb", {}, tmp_path)
    assert (tmp_path / "unfinished/99_bad.ipynb").exists() and not (tmp_path / "nbs").exists()


def test_the_known_value_gate_aborts_the_run(cli, tmp_path):
    (tmp_path / "s.ini").write_text("[system.default]\nbase = tfidf_names=1\n")
    run = cli(
        "reproduce",
        "--profile",
        "sample",
        "--only",
        "05a",
        "06",
        "--settings",
        tmp_path / "s.ini",
        "--out",
        tmp_path,
    )
    run.refused("05_fusion", "should be")
    assert "06_priors" not in run.err


def test_mistakes_get_one_line(cli, tmp_path):
    cli("reproduce", "--profile", "quik").refused("unknown profile 'quik'", "quick")
    cli("reproduce", "--only", "99").refused("unknown chapter", "06_priors")
    cli("reproduce", "--settings", tmp_path / "absent.ini").refused("absent.ini")
    for text, cause in {
        "[profile.quick]\nseeds = many": "many",
        "[profile.quick]\nseed = 1": "'seed'",
    }.items():
        (tmp_path / "s.ini").write_text(text)
        cli("reproduce", "--settings", tmp_path / "s.ini").refused(cause)


def test_only_the_full_profile_writes_the_published_files(tmp_path):
    (tmp_path / "s.ini").touch()
    assert output_root("full") == home()
    assert output_root("quick") == home() / "out/quick"
    assert output_root("full", settings=tmp_path / "s.ini") == home() / "out/full"


@pytest.mark.parametrize(
    ("asked", "chapters"),
    [
        (["05c"], ["05_fusion"]),
        (["05c_ranker", "nbs/6"], ["05_fusion", "06_priors"]),
        (["10d", "learning_curve"], ["18_labels", "22_claims"]),
        (["10"], ["10_cross_encoders"]),
    ],
)
def test_a_former_chapter_stands_for_the_one_that_took_it_in(asked, chapters):
    assert choose_chapters(Settings.load(), asked) == chapters


def test_a_slow_table_is_read_back_only_where_that_is_promised(tmp_path):
    def rows(profile, only="", **options):
        study = Study("07_override", profile, out=str(tmp_path), **options)
        return len(study.recorded("override", lambda: pd.DataFrame({"x": [1]}), only=only))

    assert rows("full") == rows("quick") == rows("full", "full") == 6
    assert rows("sample") == rows("quick", "full") == rows("full", retrain=True) == 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(RECHECK_SINCE, "0")
        assert rows("full", recheck=True) == 1


class TestRecord:
    record = pd.read_csv(home() / "data/results/06_priors.csv").query("configuration == 'lane columns'")

    def rerun(self, tmp_path, shift=0.0, **options):
        asked = []

        def trial(seed):
            asked.append(seed)
            return {"macro": self.record["macro"].iloc[seed] + shift}

        study = Study("06_priors", "full", out=str(tmp_path), **options)
        return over_seeds(study, "priors", {"lane columns": trial}), asked

    def test_a_rerun_recomputes_one_seed(self, tmp_path):
        table, asked = self.rerun(tmp_path)
        assert asked == [0] and list(table["macro"]) == list(self.record["macro"])

    def test_recheck_recomputes_all(self, tmp_path):
        assert self.rerun(tmp_path, recheck=True)[1] == list(self.record["seed"])

    def test_a_seed_that_disagrees_stops_the_run(self, tmp_path):
        with pytest.raises(Drift, match="lane columns, seed 0"):
            self.rerun(tmp_path, shift=0.05)
