import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from esco_compendium.api.report import wilson
from esco_compendium.cli.main import main
from esco_compendium.support.settings import home

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = [("Farmhand", f"You will milk the cows. Reference {n}.") for n in range(30)]
    rows += [("Farm worker", f"We offer {n} days of leave.") for n in range(10)]
    rows += [
        ("FARMHAND - Hull", "<p>You will MILK the cows. Reference 0.</p>"),
        ("Welder", "Weld metal"),
        ("", "Weld metal"),
    ]
    pd.DataFrame(rows, columns=["Title", "Description"]).to_csv(folder / "adverts.csv", index=False)
    assert (
        main(
            [
                "report",
                "--input",
                str(folder / "adverts.csv"),
                "--taxonomy",
                "sample",
                "--output",
                str(folder / "out.html"),
            ]
        )
        == 0
    )
    return folder


def test_wilson_matches_scipy():
    cases = [(0, 7), (3, 7), (7, 7), (120, 4000)]
    expected = [binomtest(*case).proportion_ci(method="wilson") for case in cases]
    assert np.allclose(np.transpose(wilson(*np.transpose(cases))), expected, atol=1e-6)


def test_shares_count_adverts_without_skills_and_reposts_once(folder):
    table = pd.read_csv(folder / "out.csv", dtype={"code": str}).set_index(["group", "skill"])
    assert list(
        table.loc[("farm worker", "milk cows"), ["code", "adverts", "mentions", "share", "small"]]
    ) == ["6130.1", 40, 30, 0.75, False]
    assert table.loc[("all adverts", "weld metal"), "adverts"] == 42
    assert (
        table.loc[("welder", "weld metal"), "small"]
        and table.loc[("no occupation found", "weld metal"), "adverts"] == 1
    )
    assert set(table["taxonomy"]) == {"sample"}


def test_by_isco_level(cli, folder, tmp_path):
    cli(
        "report",
        "--input",
        folder / "adverts.csv",
        "--taxonomy",
        "sample",
        "--by",
        "isco1",
        "--output",
        tmp_path / "r.xlsx",
    )
    assert set(pd.read_excel(tmp_path / "r.xlsx", dtype=str)["code"].dropna()) == {"6", "7"}
    assert (tmp_path / "r.html").exists()


def test_mistakes_lose_nothing(cli, folder, tmp_path):
    cli("report", "--input", folder / "adverts.csv", "--output", folder / "adverts.html").refused(
        "is the input file"
    )
    (tmp_path / "in.csv").write_text("role,text\nCook,Cook food\n")
    cli("report", "--input", tmp_path / "in.csv", "--output", tmp_path / "r.html").refused(
        "no column 'title'", "'role'"
    )
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_in_a_browser(cli, folder, tmp_path):
    from playwright.sync_api import sync_playwright

    pd.DataFrame({"label": [f"milk cows {HOSTILE}", "weld metal"], "aliases": ["milk the cows", ""]}).to_csv(
        tmp_path / "skills_en.csv", index=False
    )
    shutil.copy(home() / "data/sample/esco/occupations_en.csv", tmp_path)
    run = cli(
        "report",
        "--input",
        folder / "adverts.csv",
        "--taxonomy",
        tmp_path,
        "--output",
        folder / "hostile.html",
    )
    assert run.status == 0, run.err
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, asked = browser.new_page(viewport={"width": 420, "height": 800}), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto((folder / "hostile.html").as_uri())
        row = page.locator("#group-1 tr", has_text=HOSTILE)
        bar, track = (row.locator(part).bounding_box()["width"] for part in (".bar", ".track"))
        assert bar / track == pytest.approx(0.75, abs=0.01) and "75% (60% to 86%)" in row.inner_text()
        assert len(asked) == 1 and not page.locator("img").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
        browser.close()
