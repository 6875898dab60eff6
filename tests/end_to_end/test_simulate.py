"""The main job, through the installed command."""

import csv
import re
import resource
import shutil
import subprocess

import polars as pl
import pytest

from tests.conftest import SOTTOVOCE
from tests.federations import reviews


def write_csv(path, rows, header=("text", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.fixture(scope="module")
def sample_run(tmp_path_factory, sottovoce_json):
    out = tmp_path_factory.mktemp("sample") / "run"
    return out, sottovoce_json("simulate", "--seed", 1, "--out", out)


def test_the_bundled_sample_trains_privately(sample_run):
    out, result = sample_run
    assert (result["owners"], result["model"]) == (3, "logistic")
    assert 2.99 < result["epsilon"] <= 3
    assert result["validation"]["accuracy"] > 0.65 and result["test"]["accuracy"] > 0.65
    assert set(result["test"]["classes"]) == {"negative", "positive"}
    assert out.stat().st_mode & 0o077 == (out / "shared.key").stat().st_mode & 0o077 == 0


def test_a_seed_repeats_a_run_and_no_seed_does_not(sample_run, sottovoce_json):
    result = {**sample_run[1], "out": None}
    assert sottovoce_json("simulate", "--seed", 1) == result
    assert sottovoce_json("simulate")["run"] != sottovoce_json("simulate")["run"]


def test_predict_keeps_every_row_and_column(sample_run, tmp_path):
    rows = [("007", "I loved it, wonderful"), ("=1+1", ""), ("-3", 'Awful,\n"dirty" and rude')]
    path = write_csv(tmp_path / "new.csv", rows, ("id", "text"))
    done = subprocess.run(
        [SOTTOVOCE, "predict", sample_run[0], path], capture_output=True, text=True
    )
    table = list(csv.DictReader(done.stdout.splitlines(keepends=True)))
    assert [row["text"] for row in table] == [text for _, text in rows]
    assert [row["id"] for row in table] == ["007", "'=1+1", "-3"]
    assert [row["prediction"] for row in table[::2]] == ["positive", "negative"]


def test_predict_replaces_only_earlier_predictions(sample_run, tmp_path, sottovoce_json):
    run, new = sample_run[0], write_csv(tmp_path / "new.csv", [["lovely"]], ["text"])
    for kept in (new, write_csv(tmp_path / "corpus.csv", reviews(5)), run / "shared.key"):
        before = kept.read_bytes()
        assert (
            "another name" in sottovoce_json("predict", run, new, "--out", kept, status=1)["error"]
        )
        assert kept.read_bytes() == before
    for _ in range(2):
        assert sottovoce_json("predict", run, new, "--out", tmp_path / "out.csv")["documents"] == 1
    refusal = sottovoce_json("predict", run, new, "--out", tmp_path / "out.xlsx", status=1)
    assert "written as CSV" in refusal["error"]


def test_overlapping_files_and_empty_splits_are_pointed_out(tmp_path):
    path = write_csv(tmp_path / "all.csv", reviews(12))
    done = subprocess.run(
        [SOTTOVOCE, "simulate", path, path, "--test", path, "--seed", "0"],
        capture_output=True,
        text=True,
    )
    assert "12 documents are also held by another owner" in done.stderr
    assert "Owners hold 12 of the test documents" in done.stderr
    assert "Q1, validation: too few to measure" in done.stdout


def test_a_public_test_file_scores_as_evaluate_does(tmp_path, sottovoce_json):
    rows = [(*pair, f"<b>{n % 4}/..") for n, pair in enumerate(reviews(800))]
    train = write_csv(tmp_path / "train.csv", rows, ("text", "label", "shop"))
    test, out = write_csv(tmp_path / "test.csv", reviews(300, seed=1)), tmp_path / "run"
    result = sottovoce_json(
        "simulate", train, "--owner-column", "shop", "--test", test, "--out", out
    )
    assert result["owners"] == len(list((out / "owners").iterdir())) == 4
    assert (result["test"]["documents"], result["test"]["noise"]) == (300, 0)
    assert sottovoce_json("evaluate", out, test)["accuracy"] == result["test"]["accuracy"] > 0.85


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["good.csv", "empty.csv"], "empty.csv"),
        (["good.csv", "missing.csv"], "missing.csv"),
        (["good.csv", "--labels", "negative,neutral"], "positive"),
        (["good.csv", "--test", "odd.csv"], "great"),
        (["good.csv", "--key", "odd.csv"], "odd.csv"),
        (["good.csv", "--exact", "--owners", "2"], "at least 3 owners"),
        (["good.csv", "--epsilon", "nan"], "ε must be"),
        (["good.csv", "--owners", "0"], "--owners"),
        (["good.csv", "--skew", "0.5"], "--skew needs --owners"),
        (
            ["good.csv", "--model=bayes", "--positions=16777216", "--labels=negative,positive,a,b"],
            "a reply",
        ),
        (["good.csv", "--positions", "99999999999"], "positions"),
    ],
)
def test_bad_input_is_refused_before_any_round_and_leaves_nothing(tmp_path, words, message):
    write_csv(tmp_path / "good.csv", reviews(50))
    write_csv(tmp_path / "odd.csv", [("fine", "great"), ("poor", "negative")])
    (tmp_path / "empty.csv").touch()
    before = set(tmp_path.iterdir())
    command = [SOTTOVOCE, "simulate", *words, "--out", "run"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr and "Round" not in done.stderr and "Traceback" not in done.stderr
    assert set(tmp_path.iterdir()) == before


def test_an_earlier_run_is_never_replaced(sample_run, sottovoce_json):
    assert "already exists" in sottovoce_json("simulate", "--out", sample_run[0], status=1)["error"]


def test_predict_refuses_the_wrong_key(sample_run, tmp_path, sottovoce_json):
    shutil.copy(sample_run[0] / "model", tmp_path)
    sottovoce_json("keygen", tmp_path / "shared.key")
    path = write_csv(tmp_path / "new.csv", reviews(3))
    failure = sottovoce_json("predict", tmp_path, path, "--out", tmp_path / "out.csv", status=1)
    assert "not the shared key" in failure["error"] and not (tmp_path / "out.csv").exists()


def test_the_papers_corpora_train_across_three_owners(data, sottovoce_json):
    result = sottovoce_json("simulate", *sorted(data.glob("uci/*_labelled.txt")), "--seed", 0)
    assert result["owners"] == 3 and result["test"]["accuracy"] > 0.75


def test_a_failed_write_at_one_owner_fails_the_run_and_leaves_no_folder(tmp_path):
    files = [tmp_path / f"{name}.csv" for name in ("large", "small", "tiny")]
    for file, count in zip(files, (6000, 120, 120), strict=True):
        pl.DataFrame(reviews(count, count), ["text", "label"], orient="row").write_csv(file)
    done = subprocess.run(
        [SOTTOVOCE, "simulate", *files, "--positions=64", "--out", tmp_path / "run"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
    )
    assert done.returncode == 1
    assert re.search("at large, .*File too large", done.stderr)
    assert sorted(tmp_path.iterdir()) == files
