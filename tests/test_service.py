"""`serve`, as a real process on loopback, and its page in a real browser."""

import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import requests

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def url():
    command = [
        Path(sys.executable).with_name("esco-compendium"),
        "serve",
        "--port",
        "0",
        "--taxonomy",
        "sample",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(
                found[0] for line in process.stderr if (found := re.search(r"http://127.0.0.1:\d+", line))
            )
        finally:
            process.terminate()


@pytest.mark.parametrize("task", ["rank", "extract", "occupation", "title"])
def test_its_answers_are_the_commands(cli, url, task):
    texts = ["Senior Baker, Leeds", "<li>Drive a forklift</li><li>Weld metal</li>", "", "Café cook 🍳"]
    options = ("--taxonomy", "sample") * (task != "title")
    assert (
        requests.post(f"{url}/{task}", json={"texts": texts}).json()
        == cli(task, *texts, "--format", "jsonl", *options).lines
    )


def test_clients_side_by_side_get_their_own_answers(url):
    def first(text):
        return requests.post(f"{url}/rank", json={"texts": [text], "top": 1}).json()[0]["results"][0]["label"]

    labels = ["weld metal", "milk cows", "bake bread", "run payroll"] * 8
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(first, labels)) == labels


def test_it_describes_itself_and_needs_no_other_site(url):
    assert {"/health", "/rank", "/extract", "/occupation", "/title"} <= requests.get(
        f"{url}/openapi.json"
    ).json()["paths"].keys()
    assert requests.get(f"{url}/health").json()["limits"]["texts"] == 1000
    for path in ("", "static/page.js", "static/page.css"):
        reply = requests.get(f"{url}/{path}")
        assert reply.ok and "http" not in reply.text


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"json": {"texts": ["a"]}, "headers": {"Origin": "https://elsewhere.example"}}, 403),
        ({"json": {"texts": ["a"]}, "headers": {"Origin": "null"}}, 403),
        ({"json": {"texts": ["a"]}, "headers": {"Host": "elsewhere.example"}}, 403),
        ({"json": {"texts": ["a"] * 1001}}, 413),
        ({"json": {"texts": ["a" * 200_001]}}, 413),
        ({"json": {"texts": "a"}}, 422),
        ({"json": {"texts": ["a"], "top": 0}}, 422),
        ({"data": "{", "headers": {"Content-Type": "application/json"}}, 422),
    ],
)
def test_what_it_refuses(url, request_, status):
    reply = requests.post(f"{url}/rank", **request_)
    assert reply.status_code == status and 0 < len(reply.json()["detail"]) < 200


def test_a_large_body_is_refused_before_it_is_sent(url):
    with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=20) as connection:
        connection.sendall(b"POST /rank HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 99000000\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_port_in_use_gets_one_line(cli, url):
    cli("serve", "--port", url.rpartition(":")[2]).refused("cannot listen")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_a_review_by_keyboard_survives_a_reload_and_corrects_the_command(cli, url, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    advert = "You will milk the cows. You will weld metal. Bake bread."
    pd.DataFrame({"title": [f"Baker {HOSTILE}"], "text": advert}).to_csv(tmp_path / "in.csv", index=False)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 375, "height": 700})
        page.goto(url)
        page.set_input_files("#file", tmp_path / "in.csv")
        rows = page.locator("#results li")
        expect(rows.locator("b")).to_have_text(["milk cows", "weld metal", "bake bread"], timeout=30_000)
        expect(page.locator("#heading")).to_contain_text(HOSTILE)
        expect(page.locator("#occupation")).to_contain_text("baker")
        assert page.locator("#advert mark").count() == 3 and not page.locator("img").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        page.keyboard.press("n")
        page.keyboard.press("r")
        page.keyboard.type("run payroll")
        page.keyboard.press("Enter")
        expect(rows.nth(1)).to_contain_text("replaced by run payroll", timeout=30_000)
        page.keyboard.press("y")
        page.reload()
        expect(rows).to_contain_text(["rejected", "replaced", "accepted"], timeout=30_000)
        with page.expect_download() as download:
            page.click("#download")
        download.value.save_as(tmp_path / "sheet.csv")
        browser.close()
    (line,) = cli(
        "extract",
        advert,
        "--taxonomy",
        "sample",
        "--corrections",
        tmp_path / "sheet.csv",
        "--format",
        "jsonl",
    ).lines
    assert {result["label"] for result in line["results"]} == {"run payroll", "bake bread"}
