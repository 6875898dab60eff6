"""Wall time beside the peers. Run it on an idle machine: speed.py [PART...] [--runs N]."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import polars as pl
from harness import SOTTOVOCE, alternating, data_folder, peer, row, timed

DATA = data_folder()
TRAIN, TEST = DATA / "imdb/train.csv.gz", DATA / "imdb/test.csv.gz"
TWEETS = DATA / "sentiment140/all.csv.gz"


def median_seconds(calls, runs):
    def once(call):
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    rounds = [[once(call) for call in calls] for _ in range(runs)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def compare(work, ours, name, theirs):
    row(work, f"{ours:.2f} s", name, f"{theirs:.2f} s", f"{theirs / ours:.1f} times")


def transform(folder, runs):
    from sklearn.feature_extraction.text import HashingVectorizer

    from sottovoce.client import BloomVectorizer

    vectorizers = (
        BloomVectorizer(key=bytes(32), n_features=2**18, ngram_range=(1, 2)),
        HashingVectorizer(n_features=2**18, ngram_range=(1, 2)),
    )
    for path in (TRAIN, TWEETS, DATA / "domains/train.csv.gz", DATA / "emotions/train.csv.gz"):
        texts = pl.read_csv(path)["text"].to_list()
        ours, theirs = median_seconds(
            [lambda v=v, t=texts: v.transform(t) for v in vectorizers], runs
        )
        compare(f"transform, {path.parent.name}", ours, "HashingVectorizer", theirs)


def simulate(folder, runs):
    for name in ("imdb", "domains", "emotions"):
        train, test = DATA / name / "train.csv.gz", DATA / name / "test.csv.gz"
        ours = [SOTTOVOCE, "simulate", train, "--test", test, "--owners", 10, "--json"]
        commands = {
            "default": ours,
            "exact": [*ours, "--exact"],
            "scikit-learn": [*peer("sklearn_train.py"), train, test],
            "fastText": [*peer("fasttext_train.py"), train, test],
        }
        times = alternating(commands, runs)
        for mode, other in (
            ("default", "scikit-learn"),
            ("default", "fastText"),
            ("exact", "scikit-learn"),
        ):
            compare(f"simulate, {name}, {mode}", times[mode].seconds, other, times[other].seconds)
        for mode, timing in times.items():
            result = timing.json()
            accuracy = f"accuracy {result.get('test', result)['accuracy']:.1%}"
            sent = (
                f"{result['rounds']} rounds, {result['bytes_sent']:,} bytes"
                if "rounds" in result
                else ""
            )
            row(f"  {mode}", f"{timing.megabytes:.0f} MB", accuracy, sent)


def predict(folder, runs):
    from sottovoce.client import Classifier

    reviews = folder / "reviews.csv"
    pl.concat([pl.read_csv(path) for path in (TRAIN, TEST)] * 2).select("text").write_csv(reviews)
    for name, train, documents in (("reviews", TRAIN, reviews), ("tweets", TWEETS, TWEETS)):
        run, pipeline, out = folder / name, folder / f"{name}.joblib", folder / "out.csv"
        timed(SOTTOVOCE, "simulate", train, "--owners", 10, "--out", run)
        timed(*peer("sklearn_train.py"), train, train, pipeline)
        commands = {
            "ours": [SOTTOVOCE, "predict", run, documents, "--out", out],
            "theirs": [*peer("sklearn_predict.py"), pipeline, documents, folder / "theirs.csv"],
        }
        ours, theirs = alternating(commands, runs).values()
        compare(f"predict, 100,000 {name}", ours.seconds, "scikit-learn", theirs.seconds)
        classifier, texts = Classifier.load(run), iter(pl.read_csv(documents)["text"])
        (one,) = median_seconds([lambda c=classifier, t=texts: c.predict([next(t)])], 500)
        row(f"Classifier.predict, one of the {name}", f"{one * 1000:.2f} ms")


def owners(folder, runs):
    def command(count):
        return [SOTTOVOCE, "simulate", TRAIN, "--owners", count]

    times = alternating({count: command(count) for count in (10, 100)}, runs)
    for count, timing in {**times, 1000: timed(*command(1000))}.items():
        row(f"simulate, {count} owners", f"{timing.seconds:.1f} s", f"{timing.megabytes:.0f} MB")


def rows(folder, runs):
    tweets = pl.read_csv(TWEETS)
    for copies in (1, 10):
        # Each text gains another one's last word, so that the copies differ.
        lead = pl.col("text").str.extract(r"(\w+)\W*$").fill_null("")
        table = pl.concat(
            tweets.with_columns(
                pl.format("{} {}", "text", lead.shift(n + 1, fill_value="")).alias("text")
            )
            for n in range(copies)
        )
        path, run = folder / f"{copies}.csv", folder / f"rows-{copies}"
        table.write_csv(path)
        for words in (
            ["simulate", path, "--owners", 10, "--out", run],
            ["predict", run, path, "--out", folder / "out.csv"],
        ):
            timing = timed(SOTTOVOCE, *words)
            row(
                f"{words[0]}, {len(table):,} rows",
                f"{timing.seconds:.1f} s",
                f"{timing.megabytes:.0f} MB",
            )


def commands(folder, runs):
    key = folder / "key"
    timed(SOTTOVOCE, "keygen", key)
    row("--help", f"{alternating({'help': [SOTTOVOCE, '--help']}, runs)['help'].seconds:.2f} s")
    for path in (DATA / "uci/yelp_labelled.txt", TRAIN):
        run, vectors = folder / f"{path.name}.run", folder / f"{path.name}.npz"
        for name, words in {
            "inspect": [path],
            "sanitise": [path, "--key", key, "--out", vectors],
            "simulate": [path, "--out", run],
            "evaluate": [run, path],
            "explain": [run],
            "audit (run)": [run, "--report", folder / f"{path.name}.run.html"],
            "audit (vectors)": [vectors, "--originals", path, "--key", key],
        }.items():
            timing = timed(SOTTOVOCE, name.split()[0], *words)
            row(
                f"{name}, {path.parent.name}",
                f"{timing.seconds:.2f} s",
                f"{timing.megabytes:.0f} MB",
            )


PARTS = {part.__name__: part for part in (transform, simulate, predict, owners, rows, commands)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch), arguments.runs)
