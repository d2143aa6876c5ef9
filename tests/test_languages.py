"""Each language's rules, the warning, and the bridges."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from esco_compendium import job_title
from esco_compendium.lanes.bridges import PieceBridge, anchors, ridge
from esco_compendium.lanes.lexical import TfIdf
from esco_compendium.occupations.vacancies import TitleSuite
from esco_compendium.support.arrays import unit
from esco_compendium.text.language import LANGUAGES
from esco_compendium.text.rules import rules_of
from esco_compendium.text.titles import segments


@pytest.mark.parametrize(
    ("language", "title", "job"),
    [
        ("de", "Wir suchen Maurer/-in (m/w/d) in Vollzeit", "Maurer"),
        ("fr", "Soudeur H/F - CDI", "Soudeur"),
        ("nl", "Vrachtwagenchauffeur (m/v) fulltime", "Vrachtwagenchauffeur"),
        ("es", "Camarero/a", "Camarero"),
        ("pl", "Spawacz (k/m)", "Spawacz"),
    ],
)
def test_details_go_in_each_language(language, title, job):
    assert job_title(title, language) == job


@pytest.mark.parametrize("language", [*LANGUAGES, "xx"])
def test_a_language_works_with_or_without_a_file(language):
    assert segments("Zorbler (m/f/d)", rules_of(language)) == ["Zorbler"]


@pytest.mark.parametrize("command", ["rank", "extract", "occupation", "title"])
def test_every_command_names_the_flag_for_another_language(cli, command):
    options = ("--taxonomy", "sample") * (command != "title")
    assert "--language de" in cli(command, "Sachbearbeiterin für die Lohnbuchhaltung", *options).err
    assert "--language" not in cli(command, "Payroll clerk for our accounts office", *options).err


def test_an_unknown_language_is_refused(cli):
    cli("occupation", "Koch", "--language", "german").refused("unknown language")


def test_the_bridges_are_ridge_regressions(settings, lanes):
    inputs, targets = np.random.default_rng(0).normal(size=(2, 30, 4)).astype(np.float32)
    assert np.allclose(
        ridge(inputs, targets, 3), Ridge(3, fit_intercept=False).fit(inputs, targets).coef_.T, atol=1e-5
    )
    jobs, encoder = TitleSuite(settings.profile("sample")).taxonomy, lanes.encoder("minilm")
    index, wanted, texts = (
        TfIdf(jobs, "document", "pieces"),
        anchors(jobs, encoder),
        ["night baker", "welding"],
    )
    model = Ridge(0.3, fit_intercept=False).fit(index.weigh_entries().toarray(), wanted)
    landed = unit(model.predict(index.by_idf(index.count(texts)).toarray()))
    assert np.allclose(PieceBridge(jobs, encoder).score(texts), landed @ wanted.T, atol=1e-3)


def test_evaluate_warns_of_another_language(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where the ledger goes
    rows = "text,label\nSie führen die Buchhaltung und die Lohnabrechnung,run payroll\n"
    (tmp_path / "own.csv").write_text(rows, "utf-8")
    run = cli(*(command := ("evaluate", "--benchmark", tmp_path / "own.csv", "--taxonomy", "sample")))
    assert run.status == 0 and "--language de" in run.err
    run = cli(*command, "--language", "de")
    assert run.status == 0 and "--language" not in run.err
