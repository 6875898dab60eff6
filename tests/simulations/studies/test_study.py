import csv

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import f1_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import MultinomialNB

from sottovoce.client.reading import ReadOptions, read_corpus
from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.spec import Spec
from sottovoce.simulations import Settings, study
from sottovoce.simulations.studies.measurements import mean_of, select
from sottovoce.simulations.studies.settings import PAPER_SPEC
from sottovoce.simulations.studies.sweep import prepare_sweep
from tests.browser import MARKUP, Page, open_page

SMALL = {
    "positions": (20, 5000),
    "hashes": (3,),
    "folds": 2,
    "epsilons": (3.0,),
    "federation_spec": Spec(positions=2**13, ngrams=(1, 1)),
}
SWEEP = SMALL | {"federation": False}


def reviews(count, labels=("bad", "good"), telling=3, seed=0, prefix="w"):
    """Made-up words: `telling` of each document's belong to its class, and six to none."""
    random = np.random.default_rng(seed)
    classes = np.arange(count) % len(labels)
    texts = [
        " ".join(
            [f"{prefix}{label}x{word}" for word in random.integers(0, 15, telling)]
            + [f"filler{word}" for word in random.zipf(1.3, 6) % 500]
        )
        for label in classes
    ]
    return pl.DataFrame({"text": texts, "label": [labels[label] for label in classes]})


def quick(*sources, out=None, options=None, owners=None, skew=None, **settings):
    chosen = Settings(**settings)
    return study(
        *sources, out=out, settings=chosen, options=options, owners=owners, skew=skew, processes=1
    )


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Three owners with names meant to escape. The last has too few documents to learn from."""
    folder = tmp_path_factory.mktemp("study")
    owners = ["=1+1"] * 300 + [MARKUP] * 300 + ["small"] * 60
    reviews(660, telling=1).with_columns(owner=pl.Series(owners)).write_csv(folder / "@all.csv")
    result = quick(
        folder / "@all.csv",
        out=folder / "out",
        options=ReadOptions(owner_column="owner"),
        **SMALL | {"epsilons": (0.05, 100.0), "owner_counts": (4,)},
    )
    return result, folder / "out"


def test_plain_words_score_as_they_do_in_scikit_learn():
    table = reviews(150, labels=("a", "b", "c"), telling=1)
    settings = SWEEP | {"classifiers": ("bayes",), "folds": 5}
    sweep = prepare_sweep("owner", read_corpus(table), Settings(**settings))
    counts = CountVectorizer().fit_transform(sweep.texts)
    split = PredefinedSplit(np.argmax(sweep.folds, axis=0))
    expected = cross_val_predict(MultinomialNB(), counts, sweep.classes, cv=split)

    rows = select(quick(table, **settings).rows, positions=None)
    assert mean_of(rows, measure="accuracy").value == np.mean(expected == sweep.classes)
    assert mean_of(rows, measure="macro_f1").value == pytest.approx(
        f1_score(sweep.classes, expected, average="macro")
    )


def test_labels_that_mean_nothing_score_at_chance_even_with_copies():
    table = pl.concat([reviews(200, telling=0)] * 3)
    result = quick(table, **SMALL | {"owner_counts": (), "classifiers": ("logistic", "forest")})
    assert max(row.value for row in select(result.rows, measure="accuracy")) < 0.65
    # They are 200 trials and not 600, which would give a width of 0.08.
    for row in select(result.rows, measure="accuracy", owner=None):
        assert row.high - row.low == pytest.approx(2 * 1.96 * (0.25 / 200) ** 0.5, abs=0.015)


def test_the_sweep_finds_what_the_paper_missed(whole):
    rows = whole[0].rows
    narrow, wide = (select(rows, positions=size) for size in (20, 5000))
    assert mean_of(narrow, classifier="logistic", measure="accuracy_change").high < -0.1
    assert mean_of(wide, classifier="logistic", measure="accuracy_change").low > -0.1
    assert mean_of(narrow, measure="information_loss_collisions").value > 0.9
    assert mean_of(wide, measure="information_loss_collisions").value < 0.1
    assert mean_of(wide, measure="paper_disclosure_risk").value < 0.01
    assert mean_of(wide, measure="keyless_relink").value > 0.3


def test_noise_costs_accuracy_and_lowers_risk(whole):
    rows = select(whole[0].rows, experiment="epsilon", owner=None)
    noisy, exact = select(rows, epsilon=0.05), select(rows, training="exact")
    worse, better = (mean_of(one, measure="shared_accuracy") for one in (noisy, exact))
    assert worse.high < better.low
    assert mean_of(noisy, measure="auc_ceiling").value < 0.51
    assert (
        mean_of(noisy, measure="membership_auc").high < mean_of(exact, measure="membership_auc").low
    )


def test_the_small_owner_gains_most(whole):
    result = whole[0]
    gains = {owner.owner: owner.exact_gain for owner in result.joining}
    assert sorted(gain.trials for gain in gains.values()) == [60, 300, 300]
    assert max(gains, key=lambda name: gains[name].value) == "small"
    assert gains["small"].value > 0.03
    for owner in result.joining:
        joined = mean_of(result.rows, owner=owner.owner, training="exact", measure="accuracy")
        assert joined.value - owner.alone.value == pytest.approx(owner.exact_gain.value)


def test_the_table_is_tidy_and_its_names_stay_text(whole):
    result, out = whole
    with (out / "study.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["value"]) for row in rows] == [row.value for row in result.rows]
    assert len({tuple(row.values())[:10] for row in rows}) == len(rows)
    assert {row["corpus"] for row in rows} == {"", "'@all"}
    assert "'=1+1" in {row["owner"] for row in rows}


def test_the_page_is_inert_and_quotes_no_document(whole):
    page = open_page(whole[1] / "study.html")
    page.assert_inert()
    assert "<script>alert(1)" in page.text
    assert "filler" not in page.text
    for title in (
        "Settings for the paper's vectors",
        "c) Disclosure risk",
        "Measured risk against ε",
    ):
        assert title in page.text


def test_noise_that_ruins_the_shared_model_costs_the_owners_nothing(whole):
    rows = select(whole[0].rows, experiment="epsilon", owner=None, epsilon=0.05)
    assert mean_of(rows, measure="shared_accuracy").high < mean_of(rows, measure="accuracy").low
    assert mean_of(rows, measure="gain").value > -0.01


def test_an_authors_documents_share_a_fold_and_the_sweep_can_be_skipped():
    """Only an author's signature tells its label, so nothing can be learnt of another's."""
    table = reviews(400, telling=0).with_columns(author=pl.format("by{}", pl.int_range(400) % 80))
    table = table.with_columns(text=pl.format("{} {} {}", "author", "text", "author"))
    options = ReadOptions(author_column="author")
    result = quick(table, options=options, **SMALL | {"sweep": False, "owner_counts": (2,)})
    assert result.choices == [] and len(result.joining) == 3
    assert max(row.value for row in select(result.rows, measure="accuracy", owner=None)) < 0.7
    assert "for each author" in Page(result.as_page()).text


def test_samples_are_reported():
    result = quick(reviews(2600), documents=2500, **SWEEP | {"classifiers": ("bayes", "rbf-svm")})
    scored = {row.classifier: row.documents for row in select(result.rows, measure="accuracy")}
    assert scored == {"bayes": 2500, "rbf-svm": 2000}
    for text in (result.as_text(), Page(result.as_page()).text):
        assert "2,500 of the 2,600" in text
        assert "sample of 2,000" in text


@pytest.mark.filterwarnings("error")
def test_a_tiny_file_gets_no_confident_answer():
    result = quick(reviews(6), **SMALL)
    assert [owner.verdict for owner in result.joining] == ["too_few"] * 3
    assert result.choices[0].size == "unclear"
    assert "too few documents to choose m" in Page(result.as_page()).text


@pytest.mark.filterwarnings("error")
def test_many_classes_with_few_documents_raise_no_warning():
    result = quick(reviews(60, labels=[f"c{n}" for n in range(20)], telling=12), **SWEEP)
    assert result.choices[0].plain.value > 0.5


def test_an_owner_with_one_class_joins_but_has_no_sweep():
    one_sided = reviews(80, seed=1).filter(label="good")
    result = quick(reviews(80), one_sided, **SMALL | {"owner_counts": ()})
    assert [choice.corpus for choice in result.choices] == ["owner-1"]
    assert [owner.owner for owner in result.joining] == ["owner-1", "owner-2"]
    assert result.joining[1].answer == "Cannot train alone"
    assert "owner-2 is left out of the sweep" in result.as_text()


@pytest.mark.parametrize(
    "changes", [{"scheme": "classic", "weighting": "presence"}, {"weighting": "tfidf"}]
)
def test_other_vectors_can_be_swept(changes):
    spec = replace(PAPER_SPEC, ngrams=(1, 2), **changes)
    (choice,) = quick(reviews(200), spec=spec, **SWEEP | {"classifiers": ("logistic",)}).choices
    assert choice.accuracy.value > 0.85
    assert choice.hashes == (3 if spec.scheme == "classic" else None)


def test_a_failure_leaves_nothing_and_a_full_folder_is_kept(tmp_path):
    with pytest.raises(SottovoceError, match="too little to cross-validate"):
        quick(reviews(2), out=tmp_path / "out", **SMALL)
    assert not list(tmp_path.iterdir())
    (tmp_path / "study.csv").write_text("mine")
    with pytest.raises(SottovoceError, match="already exists"):
        quick(reviews(20), out=tmp_path, **SMALL)
    assert (tmp_path / "study.csv").read_text() == "mine"


def test_the_command_gives_the_functions_figures_on_two_processes(tmp_path, sottovoce_json):
    reviews(100).write_csv(tmp_path / "shop.csv")
    printed = sottovoce_json(
        *("study", tmp_path / "shop.csv", "--out", tmp_path / "out", "--processes", 2),
        *("--positions", "5000,20", "--hashes", 3, "--folds", 2, "--no-federation"),
    )
    expected = quick(tmp_path / "shop.csv", **SWEEP).rows
    assert [
        row["value"] for row in printed["rows"] if "seconds" not in row["measure"]
    ] == pytest.approx([row.value for row in expected if "seconds" not in row.measure])
    assert [choice["corpus"] for choice in printed["choices"]] == ["shop"]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["study.csv", "study.html"]


@pytest.mark.parametrize(
    ("name", "logistic", "svm"),
    [("amazon_cells", 0.7633, 0.7728), ("imdb", 0.7633, 0.7384), ("yelp", 0.8026, 0.7809)],
)
def test_the_papers_figures_are_reproduced(data, name, logistic, svm):
    rows = quick(
        data / "uci" / f"{name}_labelled.txt",
        positions=(10_000,),
        classifiers=("logistic", "linear-svm"),
        federation=False,
    ).rows
    rows = select(rows, positions=10_000)
    assert mean_of(rows, classifier="logistic", measure="accuracy").value > logistic - 0.03
    assert mean_of(rows, classifier="linear-svm", measure="accuracy").value > svm - 0.03
    risk = mean_of(rows, measure="paper_disclosure_risk")
    assert risk.low <= 0.001 <= risk.high < 0.01
    assert mean_of(rows, measure="keyless_relink").value > 0.9
