"""The bundle for stock Flower. simulations/benchmarks/deployment.py runs it with `flwr run`."""

import io
import shutil
import zipfile
from pathlib import Path

from flwr.app import Context, RecordDict
from flwr.cli.build import build_fab_from_disk

from sottovoce.client import budget, prepare
from sottovoce.client.transport.supernode import client
from sottovoce.server.transport.superlink import server
from sottovoce.simulations.running.grid import local_grid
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
