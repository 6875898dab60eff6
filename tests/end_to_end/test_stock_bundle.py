"""The bundle for stock Flower."""

import io
import shutil
import zipfile
from pathlib import Path

from flwr.app import Context, RecordDict
from flwr.cli.build import build_fab_from_disk

from benchmarks.ledger_checks import check_ledgers
from benchmarks.stock_flower import stock_flower
from sottovoce.client import Classifier, budget, prepare, runs
from sottovoce.client.transport.supernode import client
from sottovoce.common.settings.plan import Plan
from sottovoce.server.transport.superlink import server
from sottovoce.simulations.local_federation import local_grid
from tests.end_to_end.test_joining import NAMES, Pair

BUNDLE = Path(__file__).parents[2] / "examples" / "flower_app"


def test_the_bundle_packs_no_key_or_corpus(tmp_path):
    folder = shutil.copytree(BUNDLE, tmp_path / "app")
    (folder / "site").mkdir()
    for name in ("key.json", "reviews.jsonl", "notes.md", "site/policy.toml", "site/data.py"):
        (folder / name).write_text("secret")
    with zipfile.ZipFile(io.BytesIO(build_fab_from_disk(folder))) as bundle:
        assert set(bundle.namelist()) == {"pyproject.toml", "sottovoce_app.py", ".info/CONTENT"}


def test_the_apps_need_nothing_in_memory_between_messages(tmp_path, capsys):
    pair = Pair(tmp_path)
    for name in NAMES:
        pair.join(name, prepare)

    def node(message, context):
        context.node_config["site"] = str(tmp_path / NAMES[context.node_config["index"]])
        return client(message, context)

    with local_grid(node, len(NAMES)) as grid:
        server(grid, Context(1, 1, {}, RecordDict(), {"folder": str(pair.home)}))
    assert "ε = 3.00 spent" in capsys.readouterr().out
    assert all(budget(tmp_path / name).runs[0].finished for name in NAMES)


def test_the_bundle_runs_on_a_real_superlink_and_supernodes(tmp_path):
    pair = Pair(tmp_path, Plan("bayes", validation=0, test=0))  # the run with the fewest rounds
    sites = [tmp_path / name for name in NAMES]
    for name in NAMES:
        pair.join(name, prepare)
    with stock_flower(tmp_path / "flower", [f"site='{site}'" for site in sites]) as run:
        log = run(BUNDLE, f"folder='{pair.home}' join-deadline=200 round-deadline=200")
    assert "ε = 3.00 spent" in log, log
    assert check_ledgers(pair.home, sites) > 0
    for site in sites:
        assert list(Classifier.load(site).predict(["awful visit", "great visit"])) == [
            "bad",
            "good",
        ]


def test_a_failed_personal_fit_does_not_reach_the_coordinator(tmp_path, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr("sottovoce.client.using.personal.fitting.personalise", fail)
    pair = Pair(tmp_path, Plan("bayes"))
    for name in NAMES:
        pair.join(name, prepare)

    def node(message, context):
        context.node_config["site"] = str(tmp_path / NAMES[context.node_config["index"]])
        reply = client(message, context)
        assert not reply.has_error()
        return reply

    for _ in range(3):
        with local_grid(node, len(NAMES)) as grid:
            server(grid, Context(1, 1, {}, RecordDict(), {"folder": str(pair.home)}))
        assert Classifier.load(tmp_path / "a").personal is None
    assert [run.finished for run in runs(tmp_path / "a")] == [True] * 3
    monkeypatch.undo()
    assert Classifier.load(tmp_path / "b").personal.fitted
