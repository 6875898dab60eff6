"""Files that 0.1.0 and 0.2.0 wrote, from a few of the sample's reviews. Never write them again."""

import json
import shutil
from pathlib import Path

import pytest
from flwr.app import Context, RecordDict
from msgspec.structs import replace

from sottovoce.auditor import audit_run
from sottovoce.client import (
    Classifier,
    SharedKey,
    budget,
    enrol,
    load_vectors,
    obtain_encoder,
    prepare,
)
from sottovoce.client.privacy.layout import PINNED
from sottovoce.client.sanitiser.dictionary import WORD_LIST
from sottovoce.client.transport.supernode import client
from sottovoce.common.records import pack
from sottovoce.common.results.attempt import ATTEMPT
from sottovoce.common.settings.card import CARD
from sottovoce.common.settings.federation import FEDERATION
from sottovoce.server.transport.superlink import server
from sottovoce.simulations.local_federation import local_grid
from sottovoce.simulations.sample import sample_files

STORED = Path(__file__).parent / "fixtures" / "stored" / "1"
FINGERPRINT = "016086f7386caa0592c7777541de6e46bf4ec161ef756dc47e394e563dc322b6"


@pytest.fixture
def site(tmp_path):
    return shutil.copytree(STORED / "site", tmp_path / "site")


@pytest.fixture
def runs(tmp_path):
    """Four simulations, and a coordinator with two sites whose files were full of copies."""
    shutil.unpack_archive(STORED / "runs.zip", tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "name", ["three-classes", "exact-svm", "bayes", "dictionary", "deployed/hotel"]
)
def test_every_kind_of_run_predicts_as_it_did_and_passes_its_checks(runs, name):
    classifier = Classifier.load(runs / name)
    for text, then in json.loads((runs / "predictions.json").read_bytes())[name].items():
        chances = zip(
            map(str, classifier.classes_), classifier.predict_proba([text])[0], strict=True
        )
        assert dict(chances) == pytest.approx(then["probabilities"], abs=1e-5)
        assert str(classifier.predict([text])[0]) == then["prediction"]
    assert audit_run(runs / name).as_json()["checks_passed"]


def run_again(folder, names):
    """One more run of the prepared sites, on the stock apps."""

    def node(message, context):
        context.node_config["site"] = str(folder / names[context.node_config["index"]])
        return client(message, context)

    with local_grid(node, len(names)) as grid:
        server(grid, Context(1, 1, {}, RecordDict(), {"folder": str(folder / "fed")}))


def test_a_site_keeps_its_spent_budget_and_joins_again(runs):
    folder, names = runs / "deployed", ("hotel", "shop")
    for name in names:
        documents = sample_files()[0].with_stem(name)
        prepare(folder / name, documents, federation=folder / "fed/federation.toml", moved=True)
    run_again(folder, names)
    spent = budget(folder / "hotel")
    assert [run.finished for run in spent.runs] == [True, True]
    assert spent.epsilon_spent == pytest.approx(3.71, abs=0.02)  # a run, and a tenth of the rest
    assert spent.runs_left == {4: 390, 0: 10}  # ten texts had 31 copies each, unmerged
    for run in spent.runs:
        assert audit_run(folder / "hotel/runs" / run.run).as_json()["checks_passed"]


def test_a_setting_that_version_1_lacked_changes_the_fingerprint_once_it_is_set():
    federation = FEDERATION.read(STORED / "federation.toml")
    assert federation.smallest_cohort == len(federation.roster)
    assert FEDERATION.decode(FEDERATION.encode(federation), "file").fingerprint() == FINGERPRINT
    for change in ({"dropouts": 1}, {"balanced": True}):
        changed = replace(federation, plan=replace(federation.plan, **change))
        assert changed.fingerprint() != FINGERPRINT


def test_a_model_predicts_as_it_did(site):
    chances = Classifier.load(site).predict_proba(["A wonderful stay", "It was not clean"])
    assert chances[:, 1] == pytest.approx([0.7157, 0.2142], abs=1e-4)


def test_a_run_still_passes_its_audit(site):
    audit = audit_run(site).as_json()
    assert audit["checks_passed"] and audit["epsilon"] == pytest.approx(3)


def test_a_ledger_carries_over(site, tmp_path, sottovoce_json):
    enrol(tmp_path / "new", name="hotel", restore=site, spent=[])
    for folder in (site, tmp_path / "new"):
        assert sottovoce_json("budget", folder)["epsilon_left"] == pytest.approx(7.151841)


def test_a_federation_keeps_its_fingerprint(site):
    federation = FEDERATION.read(STORED / "federation.toml")
    assert federation.fingerprint() == PINNED.read(site / "pinned").fingerprint() == FINGERPRINT
    assert CARD.read(site / "hotel.card").owner == federation.roster[0]
    attempt = ATTEMPT.read(STORED / "attempt")
    assert (attempt.round, attempt.cohort, len(attempt.total)) == (10, (0, 1), 4 * 71)


def test_vectors_and_word_lists_open():
    release = load_vectors(STORED / "hotel.npz")
    assert release.matrix.shape == (40, 64)
    assert release.header.key_fingerprint == "935cd2902c6ccb052fa4620b0a812122"
    words = WORD_LIST.read(STORED / "words")
    assert set(words.entries) == {"overbooked", "spotless", "well run"}
    assert SharedKey.read(STORED / "listed.key").attachment == pack(words)


@pytest.fixture
def second(tmp_path):
    """Of 0.2.0: three federations with their sites, a simulation, two exports and figures."""
    shutil.unpack_archive(STORED.with_name("2") / "runs.zip", tmp_path)
    return tmp_path, json.loads((tmp_path / "then.json").read_bytes())


def test_the_models_of_0_2_predict_as_they_did(second):
    folder, then = second
    obtain_encoder("english")
    for name, chances in then["predictions"].items():
        found = Classifier.load(folder / name).predict_proba(list(chances))[:, 1]
        # An encoder's arithmetic differs a little between processors.
        slack = 0.03 if name in ("simulation", "encoder/hotel") else 1e-5
        assert found == pytest.approx(list(chances.values()), abs=slack), name


def test_the_federations_of_0_2_keep_their_fingerprints(second):
    folder, then = second
    for name, fingerprint in then["fingerprints"].items():
        assert FEDERATION.read(folder / name / "fed/federation.toml").fingerprint() == fingerprint
