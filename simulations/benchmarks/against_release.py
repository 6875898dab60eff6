"""Each command's wall time beside another installation's, taking turns. Use an idle machine.

python simulations/benchmarks/against_release.py OTHER/bin [yelp] [imdb] [--runs 3]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import polars as pl

from benchmarks import loopback
from benchmarks.harness import data_folder, row, timed
from sottovoce.client import read_corpus

CORPORA = {"yelp": "uci/yelp_labelled.txt", "imdb": "imdb/train.csv.gz"}


def timings(programs: Path, corpus: Path, folder: Path) -> Iterator[tuple[str, float]]:
    whole = read_corpus(corpus)
    table = pl.DataFrame({"text": whole.texts, "label": whole.labels})
    table = table.sample(fraction=1, shuffle=True, seed=0)
    files = [folder / f"{number}.csv" for number in range(2)]
    with patch.object(loopback, "BIN", programs), loopback.Loopback(folder, files) as rig:
        rig.found(",".join(whole.classes))
        for month, share in (("first", 0.9), ("second", 1)):
            for number, file in enumerate(files):
                table[: int(share * len(table))].gather_every(2, number).write_csv(file)
            start = time.perf_counter()
            for process in (rig.serve(), *rig.join_all().values()):
                process.result()
            yield f"two owners' {month} run", time.perf_counter() - start
    site, run, leaving = rig.sites["owner1"], folder / "run", folder / "leaving.csv"
    table[:1].write_csv(leaving)
    for name, words in {
        "simulate": [corpus, "--owners", 10, "--out", run],
        "audit, a simulation": [run],
        "gain": [run],
        "predict": [site, corpus, "--out", folder / "out.csv"],
        "evaluate": [site, corpus],
        "explain": [site],
        "audit, a site": [site],
        "join": [site, files[0], "--federation", rig.home / "federation.toml", "--dry-run"],
        "runs": [site],
        "budget": [site],
        "export": [site, "--out", folder / "model"],
        "forget": [site, leaving],
    }.items():
        yield name, timed(programs / "sottovoce", name.partition(",")[0], *words).seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("corpora", nargs="*", default=list(CORPORA))
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.corpora:
        found: dict[str, tuple[list[float], list[float]]] = {}
        for _ in range(arguments.runs):
            for side, programs in enumerate((loopback.BIN, arguments.other)):
                with tempfile.TemporaryDirectory() as folder:
                    for work, seconds in timings(
                        programs, data_folder() / CORPORA[name], Path(folder)
                    ):
                        found.setdefault(work, ([], []))[side].append(seconds)
        row(name, "this", "the other", "ratio")
        for work, sides in found.items():
            ours, theirs = map(statistics.median, sides)
            row(work, f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}")


if __name__ == "__main__":
    main()
