"""What one bad file costs the model in use, after a good month, under each policy for files.

    python simulations/benchmarks/bad_months.py [CORPUS] [--seeds 20] [--documents 1500]

The loss is in points of accuracy, on 3,000 documents that no owner has.
"""

import argparse
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import polars as pl

from benchmarks.association import Association, accuracy, shuffled
from benchmarks.harness import row
from sottovoce.client import Policy
from sottovoce.client.privacy.policy import POLICY
from sottovoce.common.features.spec import Spec

_OPPOSITE = {"negative": "positive", "positive": "negative"}
MONTHS = {
    "sound": lambda rows: rows,
    "one class missing": lambda rows: rows.remove(label="negative"),
    "one class only": lambda rows: rows.filter(label="negative"),
    "40 rows": lambda rows: rows[:40],
    "shifted labels": lambda rows: rows.with_columns(pl.col("label").shift(1)).drop_nulls(),
    "24 reversed rows": lambda rows: rows[:24].with_columns(pl.col("label").replace(_OPPOSITE)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", default="semeval2017")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--documents", type=int, default=1500, help="in each owner's month")
    parser.add_argument("--verbose", action="store_true")
    arguments = parser.parse_args()
    size, losses, alarms = arguments.documents, defaultdict(list), defaultdict(int)
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        table = shuffled(arguments.corpus, seed).select("text", "label")
        unseen, (first, second, *others) = table[:3000], table[3000:].iter_slices(size)
        with tempfile.TemporaryDirectory() as temporary:
            club = Association(Path(temporary, "first"))
            club.found(set(table["label"]), spec=Spec(positions=2**16)).admit("a", "b")
            club.run({"a": first, "b": others[0]}, judging="a")
            before = accuracy(club.folder / "a", unseen)
            for files in ("add", "replace"):
                for name, spoil in MONTHS.items():
                    later = club.branch(Path(temporary, "later"))
                    POLICY.write(later.folder / "a/policy.toml", Policy(files=files))
                    joined = later.run({"a": spoil(second), "b": others[1]}, judging="a")["a"]
                    losses[files, name].append(before - accuracy(later.folder / "a", unseen))
                    alarms[files, name] += joined.held_back and joined.comparison.alarming
                    if arguments.verbose:
                        print(
                            seed,
                            files,
                            name,
                            f"{losses[files, name][-1]:.1f}",
                            joined.comparison,
                            flush=True,
                        )
                    shutil.rmtree(later.folder)
    row("files", "month", "worst loss", "mean loss", "exit status 3")
    for (files, name), found in losses.items():
        row(files, name, f"{max(found):.1f}", f"{sum(found) / len(found):.1f}", alarms[files, name])


if __name__ == "__main__":
    main()
