"""Files that release 0.1 wrote, from 40 of the sample's reviews. Never write them again."""

import shutil
from pathlib import Path

import pytest

from sottovoce.auditor import audit_run
from sottovoce.client import Classifier, SharedKey, enrol, load_vectors
from sottovoce.client.deployment.consent import PINNED
from sottovoce.client.word_list import WORD_LIST
from sottovoce.common.attempt import ATTEMPT
from sottovoce.common.card import CARD
from sottovoce.common.federation import FEDERATION

STORED = Path(__file__).parent / "fixtures" / "stored" / "1"
FINGERPRINT = "016086f7386caa0592c7777541de6e46bf4ec161ef756dc47e394e563dc322b6"


@pytest.fixture
def site(tmp_path):
    return shutil.copytree(STORED / "site", tmp_path / "site")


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
    assert SharedKey.read(STORED / "listed.key").word_list.name == words.name
