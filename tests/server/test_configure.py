"""Changing a federation's settings by one command."""

import json
import os
import sys

import pytest

from sottovoce.client import enrol
from sottovoce.common.cli.main import main
from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.spec import Spec
from sottovoce.common.settings.plan import Plan
from sottovoce.server import admit, configure, init
from sottovoce.server.stored_runs import begin_run

FOUNDING = {"labels": ["bad", "good"], "address": "localhost:9443"}


@pytest.fixture
def fed(tmp_path):
    init(tmp_path / "fed", **FOUNDING)
    admit(tmp_path / "fed", *(enrol(tmp_path / name, name=name) for name in "abc"))
    return tmp_path / "fed"


def command(fed, line):
    return main(["configure", str(fed), *line.split()])


@pytest.mark.parametrize(
    ("line", "cost", "keeps_key"),
    [
        ("--add-labels Mixed", "Of mixed, the model knows only what later runs teach", True),
        ("--add-labels ugly --remove-labels bad", "needs `join --label-map`", True),
        ("--encoder english", "Each owner needs the encoder", True),
        ("--epsilon 2", "0.48 times as much, and has 1.4 times the noise", True),
        ("--dropouts 1", "can work out its noisy sums", True),
        ("--address localhost:1", "Later runs build on what was learnt", True),
        ("--model svm", "Learning starts afresh, with another model", True),
        ("--test-share 0.2", "Learning starts afresh, with another split", True),
        ("--vectors-version 2", "since the vectors have changed", False),
        ("--exact", "Runs add NO noise", False),
    ],
)
def test_the_cost_is_told_before_anything_changes(fed, capsys, line, cost, keeps_key):
    before, certificate = admit(fed), (fed / "server.pem").read_bytes()
    assert command(fed, line) == 1
    assert cost in capsys.readouterr().err
    assert (admit(fed), (fed / "server.pem").read_bytes()) == (before, certificate)
    assert command(fed, f"{line} --yes --json") == 0
    shown, after = json.loads(capsys.readouterr().out), admit(fed)
    assert any(cost in one for one in shown["consequences"])
    assert shown["fingerprint"] == after.fingerprint() != before.fingerprint()
    assert (after.id == before.id) == keeps_key


@pytest.mark.parametrize(("answer", "epsilon"), [(b"y\n", 2), (b"\n", 3)])
def test_a_person_is_asked(fed, monkeypatch, answer, epsilon):
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
        keys.write(answer)
        monkeypatch.setattr(sys, "stdin", stdin)
        assert command(fed, "--epsilon 2") == 0
    assert admit(fed).plan.epsilon == epsilon


def test_what_is_not_named_stays(tmp_path):
    plan, spec = Plan("svm", True, balanced=True, unit="author"), Spec(positions=99, stem=True)
    init(tmp_path / "fed", **FOUNDING, plan=plan, spec=spec, encoder="english")
    before = admit(tmp_path / "fed")
    assert command(tmp_path / "fed", "--add-labels mixed --remove-labels bad --yes") == 0
    after = admit(tmp_path / "fed")
    assert (after.plan, after.spec, after.labels) == (plan, before.spec, ("good", "mixed"))
    assert command(tmp_path / "fed", "--epsilon 1 --no-balanced --no-stem --no-encoder --yes") == 0
    after = admit(tmp_path / "fed")
    assert (after.plan, after.spec) == (Plan("svm", epsilon=1, unit="author"), Spec(positions=99))


def test_any_series_of_models_ends_where_init_would_begin(fed, tmp_path):
    models = ["dictionary", "bayes", "svm", "dictionary", "logistic", "bayes", "logistic"]
    for number, model in enumerate(models):
        plan = Plan(model, exact=number % 3 == 1)
        founded = init(tmp_path / str(number), **FOUNDING, plan=plan)
        changed = configure(fed, model=model, exact=plan.exact)
        assert (changed.plan, changed.spec) == (founded.plan, founded.spec)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"remove_labels": ["good"]}, "needs 2 to"),
        ({"remove_labels": ["fine"]}, "not one of the labels"),
        ({"add_labels": "mixed"}, "as a list"),
        ({"add_labels": [" "]}, "a label is empty"),
        ({"dropouts": 2}, "needs at least 4 owners"),
        ({"epsilon": float("nan")}, "ε must be"),
        ({"epsilom": 2}, "no setting called epsilom"),
        ({"model": "bayes", "encoder": "english"}, "cannot use an encoder"),
        ({"address": "0.0.0.0:1"}, "owners cannot connect"),
    ],
)
def test_a_change_that_could_not_run_is_refused(fed, settings, problem):
    before = admit(fed)
    with pytest.raises(SottovoceError, match=problem):
        configure(fed, **settings)
    assert admit(fed) == before


def test_admit_says_what_a_new_key_costs(fed, capsys):
    begin_run(fed, admit(fed), [])
    assert main(["admit", str(fed), "--new-key"]) == 0
    assert "Learning starts afresh" in capsys.readouterr().err
