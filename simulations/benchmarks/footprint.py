"""Memory, disk and traffic at their greatest: footprint.py [classes] [bytes] [owners] [most].

The tweets' classes are made up: each of their two labels is divided by the tweet's length.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import polars as pl
from harness import SOTTOVOCE, data_folder, row, timed


def tweets(folder: Path, count: int, classes: int) -> Path:
    table = pl.read_csv(data_folder() / "sentiment140/all.csv.gz").sample(count, seed=0)
    label = pl.format("{}-{}", "label", pl.col("text").str.len_chars() % (classes // 2))
    table.select("text", label=label).write_csv(folder / "tweets.csv")
    return folder / "tweets.csv"


def disk(folder: Path) -> str:
    """As `du` has it, which counts linked files once."""
    return f"{int(subprocess.check_output(['du', '-sk', folder]).split()[0]) * 1024 / 1e6:,.0f} MB"


def simulate(*words: object):
    return timed(SOTTOVOCE, "simulate", *words, "--seed", 0, "--json")


def many_classes(folder: Path) -> None:
    run = simulate(tweets(folder, 20_000, 30), "--exact", "--owners", 3, "--out", folder / "run")
    work = "20,000 tweets, 30 classes, 3 owners, exact"
    row(work, f"disk for {run.json()['rounds']} rounds", disk(folder / "run"))
    row(work, "memory to simulate", f"{run.megabytes:,.0f} MB")
    row(work, "memory to audit", f"{timed(SOTTOVOCE, 'audit', folder / 'run').megabytes:,.0f} MB")


def most_classes(folder: Path) -> None:
    path = tweets(folder, 20_000, 64)
    for options in ([], ["--exact"], ["--model", "bayes"], ["--model", "bayes", "--exact"]):
        run = simulate(path, "--owners", 3, *options)
        row("20,000 tweets, 64 classes", " ".join(options) or "private", f"{run.megabytes:,.0f} MB")


def bytes_sent(_: Path) -> None:
    train, test = (data_folder() / f"goemotions/{part}.csv.gz" for part in ("train", "test"))
    labels = ",".join(pl.read_csv(train)["label"].unique())
    result = simulate(train, "--test", test, "--labels", labels, "--owners", 10).json()
    work = f"goemotions, private, {result['test']['accuracy']:.1%} right"
    row(work, "sent by an owner", f"{result['bytes_sent'] / 1e6:.1f} MB")


def many_owners(folder: Path) -> None:
    simulate(data_folder() / "sentiment140/all.csv.gz", "--owners", 500, "--out", folder / "run")
    row("100,000 tweets, 500 owners, private", "disk", disk(folder / "run"))


WORK = {"classes": many_classes, "bytes": bytes_sent, "owners": many_owners, "most": most_classes}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", default=list(WORK))
    for name in parser.parse_args().work:
        with tempfile.TemporaryDirectory() as scratch:
            WORK[name](Path(scratch))
