import stat

import numpy as np
import polars as pl
import pytest

from sottovoce.client import Classifier, evaluate, explain, gain
from sottovoce.client.using.gains import describe_gains
from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.spec import Spec
from sottovoce.common.results.result import beats_guessing, describe_result
from sottovoce.common.settings.plan import Plan
from sottovoce.simulations import simulate
from tests.federations import LABELS, reviews

SPEC = Spec(positions=2**13)
SIZES = {"large": 1500, "reversed": 200, "small": 90, "tiny": 5}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gains")
    for seed, (name, size) in enumerate(SIZES.items()):
        pairs = reviews(size, seed, LABELS[::-1] if name == "reversed" else LABELS, hints=30)
        pl.DataFrame(pairs, ["text", "label"], orient="row").write_csv(folder / f"{name}.csv")
    simulate(*sorted(folder.glob("*.csv")), spec=SPEC, seed=0, out=folder / "run")
    assert not list(folder.rglob("personal"))
    return folder / "run"


def test_each_owner_gets_its_own_answer(run):
    gains = gain(run)
    owners = {one.owner: one for one in gains.owners}
    assert {name: one.documents for name, one in owners.items()} == SIZES
    assert [name for name, one in owners.items() if one.swapped] == ["reversed"]
    assert owners["reversed"].verdict == "alone"
    assert owners["reversed"].scores.shared < 0.3 < 0.7 < owners["reversed"].scores.personal
    assert (
        owners["small"].verdict in ("gains", "unmeasured") and owners["small"].scores.held_out < 30
    )
    assert f"{owners['small'].scores.alone:.1%}" not in describe_gains(gain(run, owner="small"))
    assert owners["tiny"].verdict == "too_few"
    overall = gains.overall
    assert overall.gain.value == pytest.approx(overall.personal - overall.alone)
    for words in ("outside ε", "reversed: Check the labels", "All owners"):
        assert words in describe_gains(gains)
    (row,) = [line for line in describe_gains(gains).splitlines() if "reversed  " in line]
    assert row.endswith("none: the same model")
    modes = [stat.S_IMODE(path.stat().st_mode) for path in run.rglob("personal")]
    assert modes == [0o600] * 4


def test_a_path_stands_for_the_right_model(run):
    personal, site = Classifier.load(run, owner="reversed"), run / "owners" / "2-reversed"
    texts = [text for text, _ in reviews(20, seed=9)]
    assert "outside ε" in repr(personal)
    assert np.array_equal(Classifier.load(site).scores(texts), personal.scores(texts))
    shared = Classifier.load(run)
    assert shared.personal is None
    assert np.array_equal(Classifier.load(site, shared=True).scores(texts), shared.scores(texts))
    flipped = reviews(300, 9, LABELS[::-1], hints=30)
    assert evaluate(run, flipped).accuracy < 0.3 < 0.7 < evaluate(site, flipped).accuracy
    with pytest.raises(SottovoceError, match="no owner 'nobody'"):
        Classifier.load(run, owner="nobody")


def test_an_explanation_adds_up_over_both_parts(run):
    classifier, text = Classifier.load(run, owner="small"), "hint1x1 plain3 and not good"
    assert len(classifier.parts) == 2
    found = explain(run, text, owner="small")
    total = sum(word.weight for word in found.words) + found.lexicon + found.intercept
    assert total == pytest.approx(found.score)
    assert found.score == pytest.approx(abs(classifier.decision_function([text])[0]))
    assert explain(run, owner="reversed").words["negative"][0].word.startswith("hint1")
    assert explain(run, owner="reversed", shared=True).words["negative"][0].word.startswith("hint0")


def test_commands_say_which_model_they_used(run, sottovoce_json):
    file = run.with_name("reversed.csv")
    (answer,) = sottovoce_json("gain", run, "--owner", "reversed")["owners"]
    assert answer["swapped"] == list(LABELS)
    assert sottovoce_json("predict", run, file, "--owner", "reversed")["personal"]
    shared = sottovoce_json("evaluate", run / "owners" / "2-reversed", file, "--shared")
    assert not shared["personal"] and shared["accuracy"] < 0.3


def test_one_owner_trains_alone_and_a_balanced_run_is_scored_by_recall(tmp_path):
    plan = Plan(exact=True, balanced=True)
    done = simulate(reviews(300), plan=plan, spec=SPEC, seed=0, out=tmp_path / "run")
    assert done.result.owners == 1 and done.result.test.accuracy > 0.8
    gains = gain(tmp_path / "run")
    assert ([one.owner for one in gains.owners], gains.measure) == (["owner"], "macro_recall")


@pytest.mark.parametrize("common", [0.5, 0.9])
def test_a_shared_model_that_only_guesses_says_so(common):
    random = np.random.default_rng(0)
    pairs = [(text, LABELS[int(random.random() < common)]) for text, _ in reviews(1500)]
    result = simulate(pairs, owners=2, spec=SPEC, seed=0).result
    assert beats_guessing(result) is False
    assert "no better than guessing" in describe_result(result)


def test_a_useful_or_unmeasured_model_is_not_called_a_guess():
    for count, expected in ((1500, True), (30, None)):
        result = simulate(reviews(count), owners=2, spec=SPEC, seed=0).result
        assert beats_guessing(result) is expected
        assert "guessing" not in describe_result(result)
