"""A year in service: a run of real `serve` and `join` on IMDB each month, with default policies.

    python simulations/benchmarks/year.py DATA [--monthly]

Each owner's file gains a twelfth of its documents a month. With --monthly it holds only those.
"""

import argparse
import hashlib
import io
import math
import struct
import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import msgpack

from benchmarks.deployment import deal_out
from benchmarks.harness import row
from benchmarks.loopback import Loopback

DELTA = 1e-6
SLACK = 1 + 2**-7  # what floating point may add to a clipped length


class Month(NamedTuple):
    """`documents` took part, at all owners. `epsilon` is the most that any has lost so far."""

    result: dict[str, Any]
    documents: int
    epsilon: float
    site_megabytes: float
    run_megabytes: float


class Recount:
    """What each text has lost at one site, from the bytes on disk and no code of the product."""

    def __init__(self) -> None:
        self.rho: Counter[bytes] = Counter()

    def add(self, run: Path) -> int:
        """Charge a run to the texts that it stored, and return how many those are."""
        opening, *exchanges = self._frames(run / "transcript")
        stored = (run / "documents").read_bytes()
        assert hashlib.sha256(stored).digest() == opening[0]["documents"]
        splits: Counter[str] = Counter()
        for request, reply in exchanges:
            # Rounding can move each value by a step. The last word of a reply is only a check.
            bound = request["scale"] * SLACK + math.sqrt(len(reply) // request["width"] - 1)
            splits[request["query"]["split"]] += (bound / request["sigma"]) ** 2 / 2
        table = msgpack.decode(stored.partition(b"\n")[2][32:])["table"]
        texts = set(pl.read_ipc(io.BytesIO(table))["text"])
        # A text is in one split, and is charged as if in the dearest.
        self.rho.update(dict.fromkeys(map(str.encode, texts), max(splits.values())))
        return len(texts)

    def epsilon(self) -> float:
        """The most exposed text's, by the conversion of Canonne, Kamath and Steinke (2020)."""
        orders = np.geomspace(1.01, 1000, 100_000)
        slack = np.log1p(-1 / orders) - np.log(DELTA * orders) / (orders - 1)
        return float(np.min(orders * max(self.rho.values()) + slack))

    @staticmethod
    def _frames(path: Path) -> Iterator[tuple[dict[str, Any], bytes]]:
        with path.open("rb") as file:
            file.readline()
            while lengths := file.read(24):
                _, request, reply, _ = map(file.read, (*struct.unpack("<3Q", lengths), 32))
                yield msgpack.decode(request), reply


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def operate(rig: Loopback, months: int, *, monthly: bool) -> Iterator[Month]:
    """Feed the rig's files to it over `months` runs.

    The first owner drops its earlier runs each month, and the disk use is its own.
    """
    tables = {name: pl.read_csv(file, infer_schema=False) for name, file in rig.files.items()}
    recounts = {name: Recount() for name in tables}
    for month in range(months):
        for name, table in tables.items():
            start, end = (len(table) * m // months for m in (month * monthly, month + 1))
            table[start:end].write_csv(rig.files[name])
        today = datetime.now(UTC).isoformat(timespec="seconds")
        coordinator, owners = rig.serve(), rig.join_all()
        for owner in owners.values():
            owner.result()
        result = coordinator.result()
        rig.start("forget", rig.sites["owner1"], "--before", today).result()
        runs = {name: site / "runs" / result["run"] for name, site in rig.sites.items()}
        yield Month(
            result,
            sum(recounts[name].add(run) for name, run in runs.items()),
            max(recount.epsilon() for recount in recounts.values()),
            megabytes(rig.sites["owner1"]),
            megabytes(runs["owner1"]),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora, with imdb/ in it")
    parser.add_argument("--monthly", action="store_true")
    arguments = parser.parse_args()
    imdb = arguments.data.resolve() / "imdb"
    with tempfile.TemporaryDirectory() as temporary:
        files, labels = deal_out(imdb / "train.csv.gz", 3, Path(temporary))
        with Loopback(Path(temporary), files).found(labels) as rig:
            row("month", "documents", "Q2", "most ε", "site, MB", "run, MB")
            for number, month in enumerate(operate(rig, 12, monthly=arguments.monthly), 1):
                accuracy = month.result["test"]["accuracy"]
                figures = month.epsilon, month.site_megabytes, month.run_megabytes
                row(number, month.documents, f"{accuracy:.1%}", *(f"{x:.2f}" for x in figures))
            last = rig.sites["owner1"] / "runs" / month.result["run"]
            scored = rig.start("evaluate", last, imdb / "test.csv.gz", "--shared").result()
            print(f"The last shared model scores {scored['accuracy']:.2%} on the test file")


if __name__ == "__main__":
    main()
