"""`evaluate`, `submit` and the WorkRB adapter."""

import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
import workrb
from sklearn.feature_extraction.text import HashingVectorizer
from workrb.tasks.abstract.base import DatasetSplit, LabelType, Language
from workrb.tasks.abstract.ranking_base import RankingDataset, RankingTask, RankingTaskGroup
from workrb.types import ModelInputType

from esco_compendium import SkillRanker, UserError
from esco_compendium.api.evaluation import evaluate
from esco_compendium.api.own_encoder import encoder_rows
from esco_compendium.api.submission import TASK_NAMES
from esco_compendium.api.workrb_model import CompendiumModel
from esco_compendium.benchmarks import Leak
from esco_compendium.metrics import per_query
from esco_compendium.protocol.ledger import Ledger
from esco_compendium.suite import GRADED
from esco_compendium.support.settings import home

TRADES = ("--benchmark", "sample_trades_test")
BEIR = home() / "data/sample/beir/trades"


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def slots():
    return [entry.body["name"] for entry in Ledger("esco-ledger.jsonl").find("slot")]


def test_an_exported_run_scores_the_same_and_costs_no_slot(cli, tmp_path):
    assert cli("evaluate", *TRADES, "--system", "default", "label-free", "--out", "a").status == 0
    run = cli(
        "evaluate",
        *TRADES,
        "--run",
        "a/runs/1-default.trec",
        "--system",
        "default",
        "--out",
        "b",
        "--format",
        "markdown",
    )
    scores, tests = pd.read_csv("b/scores.csv"), pd.read_csv("b/tests.csv")
    assert scores["mean"][0] == scores["mean"][1] > 0.7 and tests["p"][0] == 1
    assert slots() == ["default", "label-free"] and run.out.startswith("| system | sample\\_trades\\_test |")
    assert {p.name for p in (tmp_path / "a").iterdir()} >= {
        "queries.jsonl",
        "qrels.txt",
        "per_query.csv",
        "scores.tex",
        "tests.md",
    }


def test_a_run_on_a_users_table_scored_by_hand(cli, tmp_path):
    (tmp_path / "mine.csv").write_text("text,label\na,weld metal|milk cows\nb,C#\nc,C\nd,\n")
    (tmp_path / "r.trec").write_text("0 Q0 C 1 0.2 x\n0 Q0 weld%20metal 2 0.1 x\nmine:1 Q0 C# 9 -5 x\n")
    run = cli(
        "evaluate",
        "--benchmark",
        "mine.csv",
        "--taxonomy",
        "sample",
        "--run",
        "r.trec",
        "--metric",
        "mrr",
        "--format",
        "csv",
    )
    assert float(run.out.splitlines()[1].split(",")[1]) == pytest.approx((1 / 2 + 1 + 0) / 3)
    assert "leaves out 1 of the 3" in run.err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 Q0 C 1 0.5", "5 fields"),
        ("7 Q0 C 1 0.5 x", "unknown query '7'"),
        ("0 Q0 Cobol 1 0.5 x", "'Cobol'"),
        ("0 Q0 C 1 nan x", "finite"),
        ("0 Q0 C 1 -inf x", "finite"),
        ("0 Q0 C# 1 0.5 x", "second time"),
    ],
)
def test_a_bad_run_names_its_line(cli, tmp_path, line, cause):
    (tmp_path / "mine.csv").write_text("text,label\na,C#\n")
    (tmp_path / "r.trec").write_text(f"0 Q0 C# 1 1 x\n{line}\n")
    cli("evaluate", "--benchmark", "mine.csv", "--taxonomy", "sample", "--run", "r.trec").refused(
        "line 2", cause
    )
    assert slots() == []


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("q\td\thigh", "grade 'high'"),
        ("x\td\t1", "query 'x'"),
        ("q\tz\t1", "'z'"),
        ("q\td\t2", "different grade"),
    ],
)
def test_bad_qrels_name_their_row(cli, tmp_path, row, cause):
    (tmp_path / "b/qrels").mkdir(parents=True)
    (tmp_path / "b/corpus.jsonl").write_text('{"_id": "d", "title": "weld", "text": ""}\n')
    (tmp_path / "b/queries.jsonl").write_text('{"_id": "q", "text": "welding"}\n')
    (tmp_path / "b/qrels/test.tsv").write_text(f"query-id\tcorpus-id\tscore\nq\td\t1\n{row}\n")
    cli("evaluate", "--benchmark", "b").refused("row 2", cause)


def test_the_quota_holds_and_a_fitting_set_is_free(cli):
    cli("ledger", "init", "--slots", 1)
    assert cli("evaluate", *TRADES).status == cli("evaluate", "--benchmark", "sample_office_test").status == 0
    refused = cli("evaluate", *TRADES, "--system", "label-free")
    refused.refused("no slot is left")
    assert refused.out == "" and slots() == ["default"]
    assert cli("evaluate", "--benchmark", "sample_trades_validation", "--system", "label-free").status == 0


def test_a_changed_system_under_an_old_name_takes_a_new_slot(suite):
    for seed in (0, 0, 1):
        evaluate(
            {
                "mine": lambda texts, seed=seed: np.random.default_rng(seed).random(
                    (len(texts), len(suite.taxonomy))
                )
            },
            suite.report,
        )
    assert slots() == ["mine", "mine"]
    with pytest.raises(UserError, match="non-finite score for query"):
        evaluate({"mine": lambda texts: np.full((len(texts), len(suite.taxonomy)), np.nan)}, suite.report)


def test_three_rows_for_a_plain_function(suite):
    def embed(texts):
        return (
            HashingVectorizer(n_features=256, analyzer="char_wb", ngram_range=(3, 3))
            .transform(texts)
            .toarray()
        )

    result = evaluate(encoder_rows(embed, suite.fit), [suite.report[0], suite.fit[0]])
    alone, _, added = result.table()[suite.report[0].name]
    by_hand = embed(suite.report[0].texts) @ embed(suite.taxonomy.labels).T
    assert (
        alone == pytest.approx(per_query(by_hand, suite.report[0])["ndcg@100"].mean(), abs=0.005)
        and added > alone
    )
    assert len(result.tests()) == 3 and (result.tests()["p"] >= result.tests()["uncorrected p"]).all()


def test_an_encoder_by_name_with_a_prefix_and_never_refitted_on_a_test_set(cli, suite):
    plain, prefixed = (
        cli("evaluate", *TRADES, "--encoder", "minilm", "--format", "csv", *more).out.splitlines()
        for more in ([], ["--query-prefix", "a skill: "])
    )
    assert [line.split('"')[1].split(", ")[1] for line in plain[1:]] == [
        "alone",
        "with windows",
        "added to default",
    ]
    assert plain[1] != prefixed[1]
    cli("evaluate", *TRADES, "--encoder", "minilm", "--fit-on", "sample_office_test").refused(
        "nothing may be fitted"
    )
    with pytest.raises(Leak):
        encoder_rows("minilm", suite.report)


class TestSubmit:
    @pytest.fixture
    def submit(self, cli, tmp_path):
        for name in GRADED.values():  # without the labels, which it must not need
            shutil.copytree(
                BEIR, tmp_path / "graded" / name.split("/")[1], ignore=shutil.ignore_patterns("qrels*")
            )
        return lambda *more: cli("submit", "--graded-folder", "graded", "--taxonomy", "sample", *more)

    def test_the_names_are_workrbs(self):
        tasks = [
            getattr(workrb.tasks, name)
            for name in workrb.tasks.__all__
            if "Graded" in name and "Base" not in name
        ]
        assert set(TASK_NAMES.values()) <= {task.name.fget(None) for task in tasks}

    def test_the_zip_and_its_faults(self, submit):
        assert "forbade" in submit("--name", "ours").err
        text = zipfile.ZipFile("submission.zip").read("submission.json").decode()
        answer = json.loads(text)["ours"]["Skill Extraction Tech Graded"]["en"]
        query, scores = next(iter(answer["scores"].items()))
        assert answer["num_queries"] == len(answer["scores"]) and answer["num_targets"] == len(scores)
        assert submit("--check", "submission.zip").status == 0
        faults = {
            "500.0": ("NaN", "finite"),
            f'"{query}"': ('"stranger"', "lacks the query"),
            f'"{next(iter(scores))}"': ('"x"', "unknown skill"),
            "House": ("Home", "lacks the task"),
        }
        for old, (new, cause) in faults.items():
            with zipfile.ZipFile("bad.zip", "w") as archive:
                archive.writestr("submission.json", text.replace(old, new, 1))
            submit("--check", "bad.zip").refused(cause)


def test_workrb_scores_the_adapter_as_we_do(suite):
    benchmark, size = suite.report[0], len(suite.taxonomy)

    class Local(RankingTask):
        name, description = "Local", "The bundled sample, with its targets in reverse."
        supported_query_languages = supported_target_languages = [Language.EN]
        task_group, label_type = RankingTaskGroup.SKILL_EXTRACTION, LabelType.MULTI_LABEL
        query_input_type, target_input_type = ModelInputType.SKILL_SENTENCE, ModelInputType.SKILL_NAME

        def load_dataset(self, dataset_id, split):
            targets, grades = (
                [[size - 1 - c for c in q.labels] for q in benchmark.queries],
                [list(map(float, q.labels.values())) for q in benchmark.queries],
            )
            return RankingDataset(benchmark.texts, targets, suite.taxonomy.labels[::-1], dataset_id, grades)

    task = Local(split=DatasetSplit.TEST.value, languages=["en"])
    results = workrb.evaluate(
        CompendiumModel(taxonomy="sample"), [task], "results", metrics={"Local": ["ndcg@100", "rp@5"]}
    )
    theirs = results.task_results["Local"].datasetid_results["en"].metrics_dict
    ours = per_query(SkillRanker.load(taxonomy="sample").score(benchmark.texts), benchmark)
    assert theirs == pytest.approx(dict(ours[["ndcg@100", "rp@5"]].mean()), abs=1e-6)
    titles = CompendiumModel().compute_rankings(
        ["Senior welder"], ["nurse", "welder"], ModelInputType.JOB_TITLE, ModelInputType.JOB_TITLE
    )
    assert titles.argmax() == 1
