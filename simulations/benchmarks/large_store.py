"""A month's `join`, as a process of its own, at a site whose store is large.

    python simulations/benchmarks/large_store.py [--documents 100000 1000000]

Tweets are repeated, each time with a different pair of words after them.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.association import Association, shuffled
from benchmarks.harness import SOTTOVOCE, row, timed
from benchmarks.year import megabytes
from sottovoce.client import join
from sottovoce.server import serve

NEW = 10_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, nargs="+", default=[10**5, 10**6])
    tweets = shuffled("semeval2017", 0).remove(label="neutral")
    row("store", "join", "forget", "site, MB")
    for count in parser.parse_args().documents:
        number = pl.Series(np.arange(count + NEW))
        ends = " a" + (number // 1000).cast(pl.String) + " b" + (number % 1000).cast(pl.String)
        table = tweets[number % len(tweets)].with_columns(pl.col("text") + ends)
        with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor() as threads:
            club = Association(Path(temporary)).found(set(table["label"]))
            club.admit("a", "b")
            club.run({"a": table[:count], "b": None}, judging="a")
            site, month, request = (club.folder / name for name in ("a", "month.csv", "erase.txt"))
            table[count:].write_csv(month)
            request.write_text(table["text"][0])
            others = threads.submit(serve, club.home), threads.submit(join, club.folder / "b")
            joining = timed(SOTTOVOCE, "join", site, month, "--accept-reading")
            for one in others:
                one.result()
            size = megabytes(site)
            row(f"{count:,}", joining, timed(SOTTOVOCE, "forget", site, request), f"{size:.0f}")


if __name__ == "__main__":
    main()
