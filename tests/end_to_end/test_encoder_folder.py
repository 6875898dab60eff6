"""An encoder from a folder, at owners that have never downloaded it, on loopback."""

import polars as pl
from simulations.benchmarks.loopback import Loopback

from sottovoce.auditor import audit_run
from sottovoce.client import Classifier, enrol, prepare
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.store import Store
from sottovoce.server import admit
from tests.common.encoder.test_encoder import SMALL, copy_of
from tests.federations import reviews


def test_owners_use_the_pinned_model_and_download_nothing(tmp_path, monkeypatch):
    files = [tmp_path / f"{number}.csv" for number in range(2)]
    for seed, file in enumerate(files):
        pl.DataFrame(reviews(40, seed), ["text", "label"], orient="row").write_csv(file)
    ours, other = tmp_path / "our-model", tmp_path / "other-model"
    for folder, tokens in ((ours, 20), (other, 21)):
        folder.mkdir()
        copy_of(SMALL, folder, {"sentence_bert_config.json": {"max_seq_length": tokens}})
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))

    with Loopback(tmp_path, files) as rig:
        init = ["init", rig.home, "--labels", "negative,positive", "--address", rig.address]
        rig.start(*init, "--positions", 256, "--encoder", ours).result()
        assert ours.name not in (rig.home / "federation.toml").read_text()
        federation = admit(rig.home, *(enrol(site, name=name) for name, site in rig.sites.items()))
        rig.fingerprint, pin = federation.fingerprint(), federation.spec.encoder
        without, wrong = rig.join("owner1"), rig.join("owner2", "--encoder", other)
        assert "not on this machine" in without.error() and f"digest {pin.digest}" in without.log
        assert "same model" in wrong.error()

        assert rig.start("encoder", ours).result()["init"] == str(pin)
        owners = rig.join_all()
        rig.serve().result()
        for owner in owners.values():
            owner.result()

    assert len(Classifier.load(rig.sites["owner1"]).predict(["good", "bad"])) == 2
    assert audit_run(rig.sites["owner2"]).sound
    site = Site(rig.sites["owner1"])
    prepare(site.path, files[0], federation=rig.home / "federation.toml")
    assert Store.read(site.store).documents(federation, "add").embeddings.shape == (40, 384)
    assert not (tmp_path / "hub").exists()
