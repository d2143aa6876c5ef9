import json
import signal
import subprocess
import sys

import pytest

from esco_compendium import UserError
from esco_compendium.protocol.ledger import Ledger
from esco_compendium.support.settings import home

WRITER = """
import sys
from esco_compendium.protocol.ledger import Ledger
ledger = Ledger(sys.argv[1])
for n in range(int(sys.argv[3])):
    ledger.append("note", {"by": sys.argv[2], "n": n})
    ledger.once("shared", {"n": n})
    print(n, flush=True)
"""


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(tmp_path / "ledger.jsonl")
    for n in range(4):
        ledger.append("score", {"task": f"t{n}", "score": n / 10})
    return ledger


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda lines: [lines[0], lines[1].replace("0.1", "0.9"), *lines[2:]], "line 2 .* edited"),
        (lambda lines: [lines[0], *lines[2:]], "line 2 .* removed"),
        (lambda lines: lines[1:], "line 1 .* removed"),
        (lambda lines: [lines[1], lines[0], *lines[2:]], "line 1 .* moved"),
        (lambda lines: lines[:-1], "lacks line 4"),
        (lambda lines: [*lines[:-1], lines[-1][:40]], "lacks line 4"),
        (lambda lines: [], "lacks line 4"),
        (lambda lines: [*lines, "hello"], "line 5 .* not a ledger entry"),
        (lambda lines: [*lines, '{"format": 2}\n'], "format 2.*upgrade"),
    ],
)
def test_damage_is_found_and_stops_writers(ledger, damage, cause):
    ledger.path.write_text(damaged := "".join(damage(ledger.path.read_text().splitlines(keepends=True))))
    with pytest.raises(UserError, match=cause):
        ledger.append("note", {})
    assert ledger.path.read_text() == damaged


def test_a_write_cut_at_any_byte_loses_nothing(ledger):
    before, head = ledger.path.read_bytes(), ledger.head.read_bytes()
    ledger.append("note", {"text": "café"})
    line = ledger.path.read_bytes()[len(before) :]
    for cut in [*range(0, len(line), 7), len(line) - 1, len(line)]:
        ledger.path.write_bytes(before + line[:cut])
        ledger.head.write_bytes(head)
        assert ledger.append("note", {}).number == len(ledger.entries()) == 5 + (cut >= len(line) - 1)
        assert ledger.path.read_bytes().startswith(before)
    assert line[:14] + b"\n" in ledger.path.with_suffix(".jsonl.torn").read_bytes()


def test_two_writers_and_a_killed_one(tmp_path):
    path = tmp_path / "ledger.jsonl"
    a, b, victim = (
        subprocess.Popen([sys.executable, "-c", WRITER, path, name, count], stdout=subprocess.PIPE)
        for name, count in (("a", "25"), ("b", "25"), ("victim", "100000"))
    )
    victim.stdout.readline()
    victim.kill()
    assert [process.wait() for process in (a, b, victim)] == [0, 0, -signal.SIGKILL]
    assert all([e.body["n"] for e in Ledger(path).find("note", by=by)] == list(range(25)) for by in "ab")
    assert [entry.body["n"] for entry in Ledger(path).find("shared")][:25] == list(range(25))


def test_windows_line_ends_keep_the_chain(ledger):
    ledger.path.write_bytes(b"\xef\xbb\xbf" + ledger.path.read_bytes().replace(b"\n", b"\r\n"))
    assert ledger.append("note", {}).number == 5


@pytest.mark.parametrize("value", [float("nan"), float("inf"), object()])
def test_only_plain_finite_data_is_written(ledger, value):
    with pytest.raises(UserError, match="finite numbers"):
        ledger.append("note", {"value": value})
    assert len(ledger.entries()) == 4


def test_the_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "0 of 3 slots" in cli("ledger", "init", "--slots", 3).out
    cli("ledger", "init", "--slots", 30).refused("already 3")
    ledger = Ledger("esco-ledger.jsonl")
    ledger.append("score", {"score": 0.48})
    assert cli("ledger", "correct", "--entry", 2, "--reason", "typo", "--set", '{"score": 0.84}').status == 0
    assert ledger.find("score")[0].body == {"score": 0.84} and ledger.entries()[1].body == {"score": 0.48}
    cli("ledger", "correct", "--entry", 1, "--reason", "more", "--set", '{"slots": 9}').refused("cannot be")
    cli("ledger", "correct", "--entry", 2, "--reason", "typo", "--set", '{"score": "x"}').refused(
        "cannot take"
    )
    cli("ledger", "correct", "--entry", 9, "--reason", "typo").refused("no entry 9")
    cli("ledger", "verify", "--ledger", "absent.jsonl").refused("no ledger")
    assert "3 entries, chain intact" in cli("ledger", "verify").out and "typo" in cli("ledger", "show").out
    ledger.path.write_text(ledger.path.read_text().replace("0.48", "0.84"))
    cli("ledger", "verify").refused("line 2", "edited")


def test_the_projects_own_ledger_keeps_its_rules():
    entries = Ledger(home() / "data/ledger.jsonl").entries()
    rounds = {entry.body["name"]: entry.number for entry in entries if entry.kind == "round"}
    results = [entry for entry in entries if entry.kind == "result"]
    assert results and all(rounds[entry.body["round"]] < entry.number for entry in results)
    assert len({(e.body["key"], e.body["seed"]) for e in results}) == len(results)
    assert [entry.time for entry in entries] == sorted(entry.time for entry in entries)
    quotas = {entry.body["pool"]: entry.body["slots"] for entry in entries if entry.kind == "quota"}
    assert quotas == {
        "skills": 20,
        "occupations": 10,
        "skills, second pool": 10,
        "occupations, second pool": 8,
    }
    assert "/work/" not in json.dumps([entry.body for entry in entries])
