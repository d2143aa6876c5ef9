"""The package as a user installs it, in a new environment outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest

from esco_compendium.support.settings import home

ROOT = home()


def call(*command, cwd, status=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr[-3000:]
    return done.stderr if status else done.stdout


def wheel(folder):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=folder)
    return next(folder.glob("*.whl")).as_uri()


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    copy = folder / "repository"
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
        call("git", *command.split(), cwd=copy)
    return f"git+file://localhost{copy}"  # older pips want a host


def install(folder, *requirements):
    """Without our pins, as the README says: pip takes the newest releases that the ranges allow."""
    venv.create(folder / "env", with_pip=True)
    call(folder / "env/bin/pip", "install", "--no-compile", *requirements, cwd=folder)
    return folder / "env/bin/esco-compendium"


def check_text_commands(command, folder):
    def answer(task, text):
        options = ("--taxonomy", "sample") * (task != "title")
        return json.loads(call(command, task, text, "--format", "jsonl", *options, cwd=folder))

    assert "payroll" in answer("rank", "You will run the payroll")["results"][0]["label"]
    assert "forklift" in answer("extract", "<li>Operate a forklift</li>")["results"][0]["label"]
    assert answer("occupation", "Baker, Leeds (part time)")["results"][0]["label"] == "baker"
    assert answer("title", "URGENT: Senior HR Manager (nights), Leeds")["title"] == "HR Manager"


def test_the_wheel_serves_without_jupyter_or_torch(tmp_path):
    command = install(tmp_path, wheel(tmp_path))
    installed = call(tmp_path / "env/bin/pip", "freeze", cwd=tmp_path).lower()
    assert not any(name in installed for name in ("torch", "jupyter", "ipykernel", "transformers", "nbdev"))
    check_text_commands(command, tmp_path)
    assert "'notebooks' extra" in call(command, "reproduce", cwd=tmp_path, status=2)


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_reruns_chapters(tmp_path, source):
    torch = next(pin for pin in (ROOT / "constraints.txt").read_text().split() if pin.startswith("torch=="))
    command = install(tmp_path, torch, f"esco-compendium[notebooks] @ {source(tmp_path)}")
    check_text_commands(command, tmp_path)
    call(command, "reproduce", "--profile", "sample", "--only", "01", "05c", "10b", "17b", cwd=tmp_path)
    assert (tmp_path / "out/sample/figures/05_ranker.png").stat().st_size > 10_000
