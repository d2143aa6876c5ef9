"""Outputs never replace inputs, killed runs can be repeated, and stale results are not reused."""

import os
import shutil
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import esco_compendium
from esco_compendium import SkillRanker, UserError, fit
from esco_compendium.api.jobs import answer_batch
from esco_compendium.api.tasks import Job
from esco_compendium.io.rows import Row
from esco_compendium.lanes.dense import windows
from esco_compendium.ranker import LambdaRank, out_of_fold
from esco_compendium.support.arrays import unit
from esco_compendium.support.cache import RECHECK_SINCE
from esco_compendium.support.settings import home

COMMAND = Path(sys.executable).with_name("esco-compendium")
SKILLS = "label\nweld metal\nbake bread\n"


@pytest.mark.parametrize(
    ("arguments", "victim"),
    [
        ("report --input ads.csv --taxonomy skills.csv --output skills.html", "skills.csv"),
        ("report --input ads.csv --output ads.html", "ads.csv"),
        ("rank weld --taxonomy skills.csv --output skills.csv", "skills.csv"),
        ("extract --input ads.csv --taxonomy skills.csv --output link.csv", "skills.csv"),
        ("rank weld --system out --output out/prior.csv", "out/prior.csv"),
        ("discover --input ads.csv --taxonomy skills.csv --output skills.csv", "skills.csv"),
        ("evaluate --benchmark out/scores.csv --taxonomy skills.csv --out out", "out/scores.csv"),
        ("evaluate --benchmark ads.csv --taxonomy skills.csv --run out/qrels.txt --out out", "out/qrels.txt"),
        ("fit --input out/prior.csv --taxonomy skills.csv --output out", "out/prior.csv"),
        ("submit --taxonomy skills.csv --output skills.csv", "skills.csv"),
    ],
)
def test_no_output_replaces_an_input(cli, tmp_path, monkeypatch, arguments, victim):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    for name in ("ads.csv", "out/scores.csv", "out/prior.csv", "out/qrels.txt"):
        Path(name).write_text("title,text,label\nWelder,Weld tanks,weld metal\n")
    Path("skills.csv").write_text(SKILLS)
    Path("link.csv").symlink_to("skills.csv")
    before = Path(victim).read_text()
    cli(*arguments.split()).refused("input", "choose another")
    assert Path(victim).read_text() == before


def test_redirected_streams_count_as_their_files(tmp_path):
    (path := tmp_path / "a.txt").write_text("Senior Cook\n")
    with path.open() as reading, path.open("a") as appending:
        for arguments, streams in (
            (["--input", "-", "--output", path], {"stdin": reading}),
            (["--input", path], {"stdout": appending}),
        ):
            done = subprocess.run([COMMAND, "title", *arguments], stderr=subprocess.PIPE, **streams)
            assert done.returncode == 2 and b"is the input" in done.stderr
    assert path.read_text() == "Senior Cook\n"


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_an_overwritten_file_keeps_its_permissions(cli, tmp_path, mode):
    (path := tmp_path / "out.csv").write_text("old")
    path.chmod(mode)
    assert cli("title", "Cook", "--output", path).status == 0
    assert path.stat().st_mode & 0o777 == mode and "Cook" in path.read_text()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(
    "arguments", ["data", *(f"title Cook --format {f}" for f in ("csv", "parquet", "xlsx"))]
)
def test_a_closed_pipe_or_a_full_disk_gives_no_traceback(arguments):
    reading, closed = os.pipe()
    os.close(reading)
    with open(closed, "wb") as pipe, Path("/dev/full").open("wb") as full:  # noqa: PTH123
        piped, filled = (
            subprocess.run([COMMAND, *arguments.split()], stdout=out, stderr=subprocess.PIPE, text=True)
            for out in (pipe, full)
        )
    assert (piped.returncode, piped.stderr) == (0, "")
    assert filled.returncode == 2 and filled.stderr.count("\n") == 1 and "No space" in filled.stderr


def test_a_failed_workbook_gives_one_line(tmp_path):
    arguments = [COMMAND, "title", "Cook", "a " * 20_000, "--output", tmp_path / "a.xlsx"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and not list(tmp_path.iterdir())


@pytest.fixture
def labelled(suite):
    rows = [(q.text, suite.taxonomy.labels[max(q.labels, key=q.labels.get)]) for q in suite.fit[0].queries]
    return pd.DataFrame(rows, columns=["text", "label"])


def test_a_killed_fit_does_not_block_its_rerun(cli, tmp_path, labelled):
    labelled.to_csv(tmp_path / "in.csv", index=False)
    arguments = "fit", "--input", tmp_path / "in.csv", "--taxonomy", "sample", "--output", tmp_path / "mine"
    with subprocess.Popen([COMMAND, *arguments]) as process:
        while process.poll() is None and not list(tmp_path.glob("mine/.*")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode < 0
    (tmp_path / "mine/memory.json").write_text("[]")  # as if the kill had come in the middle of moving
    assert cli(*arguments).status == 0
    stored = sorted(path.name for path in (tmp_path / "mine").iterdir())
    assert stored == ["prior.csv", "ranker-0.txt", "system.json", "taxonomy.json"]


def test_a_stored_taxonomy_is_checked(tmp_path, labelled):
    fit(labelled, tmp_path, taxonomy="sample")
    path = tmp_path / "taxonomy.json"
    path.write_text(path.read_text().replace("weld metal", "weld mental"))
    for _ in ("edited", "missing"):
        with pytest.raises(UserError, match="taxonomy.json is missing or damaged"):
            SkillRanker.load(tmp_path, "sample")
        path.unlink(missing_ok=True)


def test_keys_follow_imports_and_extractors(tmp_path):
    shutil.copytree(Path(esco_compendium.__file__).parent, tmp_path / "esco_compendium")
    shutil.copytree(home() / "data/extractors", tmp_path / "data/extractors")
    shutil.copy(home() / "settings.ini", tmp_path)
    code = (
        "from esco_compendium.support.cache import code_digest as d; import esco_compendium.api.tasks as t; "
    )
    code += "print(d('ranker'), d('adverts.fitting'), d('taxonomy'), t.Job('extract').key)"

    def keys():
        return np.array(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).split())

    def changed_by(file, addition):
        before = keys()
        with (tmp_path / file).open("a") as stream:
            stream.write(addition)
        return (keys() != before).tolist()

    assert changed_by("esco_compendium/support/trees.py", "\nX = 1\n") == [True, True, False, True]
    assert changed_by("esco_compendium/override.py", "\nX = 1\n") == [False, True, False, True]
    assert changed_by("esco_compendium/override.py", "# a comment\n") == [False] * 4
    assert changed_by("data/extractors/default.json", " ") == [False, False, False, True]


def test_a_worker_of_another_version_is_refused():
    with pytest.raises(UserError, match="another version"):
        answer_batch(Job("title"), [Row(1, "Cook")], version="older")


def test_an_unknown_task_is_refused():
    with pytest.raises(UserError, match="unknown task 'rnak'"):
        Job("rnak")


def test_a_recheck_takes_no_earlier_scores(examples, empty_cache, monkeypatch):
    fits = []

    def learn(some, seed):
        fits.append(seed)
        return LambdaRank(2)(some, seed)

    learn.key = "counted"
    for since in ("", "", "now", "now"):
        if since and not os.environ.get(RECHECK_SINCE):
            time.sleep(0.05)
            monkeypatch.setenv(RECHECK_SINCE, str(time.time()))
            time.sleep(0.05)
        elif not since:
            monkeypatch.setenv(RECHECK_SINCE, "")
        out_of_fold(examples, learn, examples.folds(2, 0))
    assert len(fits) == 2 * 2  # two folds: once at first, and once for the whole recheck


def test_the_windows_of_a_text_of_symbols_are_bounded_and_cover_it():
    tokens = np.random.default_rng(0).normal(size=(200_000, 32)).astype(np.float32)
    tracemalloc.start()
    parts = windows(tokens, np.arange(len(tokens))[:, None] + np.arange(2), (2, 4, 7))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * tokens.nbytes
    assert len({place for start, end in parts.spans.tolist() for place in range(start, end)}) == len(tokens)
    assert np.allclose(parts.vectors[-1], unit(tokens[-7:].sum(axis=0)), atol=1e-3)
