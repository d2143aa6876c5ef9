"""The notebooks, the package and the settings agree with each other."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import nbformat
import pytest

import esco_compendium
from esco_compendium.study.expected import check_expected, expected, write_headline
from esco_compendium.study.reference import drop_remote_scripts
from esco_compendium.study.reproduce import export_changes
from esco_compendium.support.errors import Drift
from esco_compendium.support.settings import Settings, home

ROOT = home()
BIN = Path(sys.executable).parent
CHAPTERS = Settings.load().project["chapters"].split()


def modules(root):
    return {p.relative_to(root): p.read_text() for p in (root / "esco_compendium").rglob("*.py")}


def test_the_package_equals_a_fresh_export(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    subprocess.run([BIN / "nbdev-export"], cwd=tmp_path, check=True)
    assert modules(tmp_path) == modules(ROOT)


def test_a_rerun_rewrites_only_the_modules_that_changed(tmp_path):
    (tmp_path / "nbs").mkdir()
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for name in ("arrays", "folds"):
        shutil.copy(ROOT / f"nbs/lib/support/{name}.ipynb", tmp_path / "nbs")
    export_changes(tmp_path)
    kept, edited = (tmp_path / f"esco_compendium/support/{name}.py" for name in ("arrays", "folds"))
    os.utime(kept, (1, 1))
    notebook = tmp_path / "nbs/folds.ipynb"
    notebook.write_text(notebook.read_text().replace("def assign_folds", "def deal_folds"))
    export_changes(tmp_path)
    assert "def deal_folds" in edited.read_text() and kept.stat().st_mtime == 1


def test_settings_and_pyproject_agree():
    pyproject, ours = tomllib.loads((ROOT / "pyproject.toml").read_text()), Settings.load().project
    shared = ours.keys() & pyproject["tool"]["nbdev"].keys()
    assert shared == {"lib_name", "lib_path", "nbs_path"}
    assert all(ours[key] == pyproject["tool"]["nbdev"][key] for key in shared)
    assert pyproject["project"]["version"] == esco_compendium.__version__


def test_every_chapter_is_listed_in_order():
    assert sorted(path.stem for path in (ROOT / "nbs").glob("*.ipynb")) == CHAPTERS and len(CHAPTERS) <= 24
    assert re.findall(r"(\w+)\.ipynb", (ROOT / "nbs/_quarto.yml").read_text()) == ["index", *CHAPTERS[:-1]]


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_chapter_is_ready_for_papermill_and_for_readers(chapter):
    path = ROOT / "nbs" / f"{chapter}.ipynb"
    cells = nbformat.read(path, 4).cells
    assert [tag for cell in cells for tag in cell.metadata.get("tags", ())] == ["parameters"]
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    assert outputs and not any(o.output_type == "error" or o.get("name") == "stderr" for o in outputs)
    text = str([{k: v for k, v in o.get("data", o).items() if k != "image/png"} for o in outputs])
    assert not re.search(r"/(home|root|work|tmp|Users)/|QUICK PROFILE|SAMPLE DATA", text)


def test_no_prose_shares_a_cell_with_a_title():
    """The site keeps only the title and the summary of that cell."""
    for path in (ROOT / "nbs").glob("**/[!.]*.ipynb"):
        assert re.fullmatch(r"# .+\n\n> .+", nbformat.read(path, 4).cells[0].source), path


def test_the_site_loses_only_its_remote_scripts(tmp_path):
    own = '<script src="site_libs/nav.js"></script><a href="https://esco.ec.europa.eu">ESCO</a>'
    remote = '<script src="https://cdn.example/jquery.js" crossorigin="anonymous"></script>'
    shim = """<script type="application/javascript">define('jquery', [],function() {})</script>"""
    (tmp_path / "a.html").write_text(remote + own + shim)
    drop_remote_scripts(tmp_path)
    assert (tmp_path / "a.html").read_text() == own


@pytest.mark.parametrize("folder", ["lib"])
def test_the_examples_in_the_other_notebooks(folder):
    done = subprocess.run([BIN / "nbdev-test", ROOT / "nbs" / folder], capture_output=True, text=True)
    assert done.returncode == 0 and "Success" in done.stdout, done.stderr


def test_the_readme_quotes_the_expected_values(tmp_path):
    readme = (ROOT / "README.md").read_text()
    (tmp_path / "README.md").write_text(re.sub(r"`best` \d\d\.\d", "`best` 99.9", readme))
    assert (tmp_path / "README.md").read_text() != readme
    write_headline(tmp_path / "README.md")
    assert (tmp_path / "README.md").read_text() == readme


def test_the_published_tables_hold_the_expected_values(tmp_path):
    assert check_expected(ROOT / "data/results") == len(expected())
    table = (ROOT / "data/results/01_census.csv").read_text()
    for wrong, cause in (("skills,13890", "skills is 13890"), ("concepts,13891", "skills is nan")):
        (tmp_path / "01_census.csv").write_text(table.replace("skills,13891", wrong))
        with pytest.raises(Drift, match=cause):
            check_expected(tmp_path)


def test_links_in_the_manual_and_the_tour_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "nbs").glob("*.ipynb"), *(ROOT / "docs").glob("*.md")]:
        cells = nbformat.read(page, 4).cells if page.suffix == ".ipynb" else ()
        prose = "\n".join(c.source for c in cells if c.cell_type == "markdown") or page.read_text()
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_no_gain_would_pass_at_zero_or_with_its_sign_reversed(tmp_path):
    gains = expected().filter(regex="_gain$", axis=0)
    assert len(gains) > 10 and (gains["tolerance"] < gains["value"]).all()
    table = (ROOT / "data/results/06_priors.csv").read_text()
    swapped = {
        '"+ prior, inner folds"': "+ neighbour columns",
        "+ neighbour columns": '"+ prior, inner folds"',
    }
    (tmp_path / "06_priors.csv").write_text(
        re.sub("|".join(map(re.escape, swapped)), lambda m: swapped[m[0]], table)
    )
    with pytest.raises(Drift, match="prior_gain is -0.012"):
        check_expected(tmp_path)
