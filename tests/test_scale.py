"""Killed runs, partitions and a real local cluster."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client, LocalCluster
from filelock import FileLock

from esco_compendium.support.cache import cache_folder, digest

COMMAND = Path(sys.executable).with_name("esco-compendium")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_killed_run_resumes_with_every_row_once(cli, tmp_path, empty_cache):
    titles = [f"Senior Cook {n}" if n % 3 else "" for n in range(60_000)]
    (tmp_path / "in.txt").write_text("".join(f"{title}\n" for title in titles))
    (output := tmp_path / "out.jsonl").write_text("earlier")
    arguments = "title", "--input", tmp_path / "in.txt", "--output", output
    with subprocess.Popen([COMMAND, *arguments]) as process:
        wait_for(lambda: any(path.stat().st_size > 50_000 for path in empty_cache.glob("unfinished/*.jsonl")))
        process.kill()
    assert process.returncode == -signal.SIGKILL and output.read_text() == "earlier"
    titles[500] = "Baker"  # mended in between
    (tmp_path / "in.txt").write_text("".join(f"{title}\n" for title in titles))
    assert "Resuming after 500 rows" in cli(*arguments).err
    lines = [json.loads(line) for line in output.read_text().splitlines()]
    assert [(line["id"], line["title"]) for line in lines] == [
        (n, "Cook" if "Cook" in t else t) for n, t in enumerate(titles, 1)
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "in.txt", "out.jsonl"]
    assert not list(empty_cache.glob("unfinished/*.jsonl"))


def test_other_options_do_not_resume(cli, tmp_path):
    good = "text\n" + "".join(f"Weld tank {n}\n" for n in range(600))
    (tmp_path / "in.csv").write_text(good + '"open quote\n')
    arguments = (
        "rank",
        "--input",
        tmp_path / "in.csv",
        "--output",
        tmp_path / "o.jsonl",
        "--taxonomy",
        "sample",
    )
    cli(*arguments, "--top", 1).refused("line 602")
    (tmp_path / "in.csv").write_text(good)
    assert "Resuming" not in cli(*arguments, "--top", 2).err
    assert "Resuming after 512 rows" in cli(*arguments, "--top", 1).err


def test_two_runs_cannot_write_one_file(cli, tmp_path):
    with FileLock(cache_folder("unfinished") / f"{digest(str(tmp_path / 'o.csv'))}.lock"):
        cli("title", "Cook", "--output", tmp_path / "o.csv").refused("another run is writing")


def test_a_cluster_that_loses_a_worker_gives_the_same_output(cli, tmp_path, suite):
    (tmp_path / "parts").mkdir()
    texts = [f"{text} Reference {n}." for n in range(20) for text in suite.fit[0].texts]
    for part in range(11):
        pd.DataFrame({"text": texts[part * 75 :][:75]}).to_parquet(tmp_path / f"parts/part.{part}.parquet")
    arguments = "extract", "--input", tmp_path / "parts", "--taxonomy", "sample", "--output"
    assert cli(*arguments, tmp_path / "alone.parquet").status == 0
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        pids, killed = client.run(os.getpid), []

        def kill_a_busy_worker():
            wait_for(lambda: any(client.processing().values()))
            killed.append(next(worker for worker, tasks in client.processing().items() if tasks))
            os.kill(pids[killed[0]], signal.SIGKILL)

        (killer := threading.Thread(target=kill_a_busy_worker)).start()
        run = cli(*arguments, tmp_path / "shared.parquet", "--scheduler", cluster.scheduler_address)
        killer.join()
        assert run.status == 0 and killed and killed[0] not in client.nthreads(), run.err
        loads = client.run(
            lambda: __import__("esco_compendium.api.jobs", fromlist=["_"]).worker_for.cache_info().misses
        )
        assert max(loads.values()) == 1
        cli("rank", "Weld", "--system", "absent", "--scheduler", cluster.scheduler_address).refused(
            "unknown system"
        )
    alone, shared = (pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("alone", "shared"))
    assert list(alone.drop_duplicates("id")["text"]) == texts
    pd.testing.assert_frame_equal(alone, shared, atol=1e-3)


@pytest.mark.parametrize("command", ["rank", "extract", "occupation", "title"])
@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_every_command_keeps_rows_and_columns_in_every_format(cli, tmp_path, command, suffix):
    given = pd.DataFrame({"ref": ["007", "NA"], "text": ["Welder: weld metal", ""], "town": ["Hull", "1e3"]})
    given.to_excel(tmp_path / "in.xlsx", index=False)
    model = () if command == "title" else ("--taxonomy", "sample", "--top", 1)
    run = cli(
        command,
        "--input",
        tmp_path / "in.xlsx",
        "--id-column",
        "ref",
        "--keep",
        "town",
        "--output",
        tmp_path / f"o.{suffix}",
        *model,
    )
    assert run.status == 0, run.err
    as_text = {"dtype": str, "keep_default_na": False}
    read = {"xlsx": lambda path: pd.read_excel(path, **as_text), "parquet": pd.read_parquet}
    table = read.get(suffix, lambda path: pd.read_csv(path, sep="\t" if suffix == "tsv" else ",", **as_text))(
        tmp_path / f"o.{suffix}"
    )
    assert table[["id", "text", "town"]].to_numpy().tolist() == given.to_numpy().tolist()
    assert "weld" in table["title" if command == "title" else "label"][0].lower()
