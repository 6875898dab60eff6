"""A dictionary from a list that the owners hold and the coordinator does not, on loopback."""

import polars as pl
from simulations.benchmarks.loopback import Loopback

from sottovoce.client import enrol, explain, export_dictionary, read_word_list
from sottovoce.server import admit
from tests.federations import reviews


def test_owners_train_from_their_own_list(tmp_path):
    files = [tmp_path / f"{number}.csv" for number in range(2)]
    for seed, file in enumerate(files):
        pl.DataFrame(reviews(400, seed), ["text", "label"], orient="row").write_csv(file)
    rows = [f"hint{c}x{n},{2 * c - 1}\n" for c in (0, 1) for n in range(8)]
    ours, reordered, other = (tmp_path / name for name in ("a.csv", "b.csv", "c.csv"))
    for path, lines in ((ours, rows), (reordered, rows[::-1]), (other, rows[1:])):
        path.write_text("word,score\n" + "".join(lines))

    with Loopback(tmp_path, files) as rig:
        init = ["init", rig.home, "--labels", "negative,positive", "--address", rig.address]
        init += ["--model", "dictionary", "--word-list"]
        assert "never the list itself" in rig.start(*init, ours).error()
        rig.start(*init, read_word_list(ours).name).result()
        cards = [enrol(site, name=name) for name, site in rig.sites.items()]
        rig.fingerprint = admit(rig.home, *cards).fingerprint()
        without, wrong = rig.join("owner1"), rig.join("owner2", "--word-list", other)
        assert "--word-list" in without.error() and "same list" in wrong.error()

        owners = [
            rig.join("owner1", "--word-list", ours),
            rig.join("owner2", "--word-list", reordered),
        ]
        assert rig.serve().result()["test"]["accuracy"] > 0.8
        for owner in owners:
            owner.result()

    first, second = map(export_dictionary, rig.sites.values())
    assert len(first) == 17 and first.equals(second)
    assert explain(rig.sites["owner2"]).words["positive"][0].word.startswith("hint1")
    assert not any(b"hint" in p.read_bytes() for p in rig.home.rglob("*") if p.is_file())
