"""`summarise` beside QuaPy's PCC (averaging), PACC and EMQ, on the same model's scores.

Five owners train on 70% of a corpus. The peers get a further 10%, with labels, from which to learn
the shares and the model's confusions. The figures are for the negative share, in points.
"Change" is the slope of the estimates on the true shares. "Needed" is the width of the narrowest
interval of fixed width about the estimates that would have covered 95%.
"""

import argparse
import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from harness import SOTTOVOCE, alternating, data_folder, peer, row

from sottovoce.client import Classifier, summarise
from sottovoce.simulations import simulate

DATA = data_folder()
METHODS = ["summarise", "PCC", "PACC", "EMQ"]


def table_of(name, part):
    return pl.read_csv(DATA / name / f"{part}.csv.gz").unique("text", maintain_order=True)


def large(table, fewest):
    return table.filter(pl.len().over("group") >= fewest)


def by_name(table):
    """Tweets that mention one name: a capitalised word that is seldom written otherwise."""
    small = dict(table["text"].str.extract_all(r"\b[a-z]{4,}\b").explode().value_counts().rows())
    names = pl.col("text").str.extract_all(r"\b[A-Z][a-z]{3,}\b").list.unique()
    table = table.with_columns(group=names).explode("group").drop_nulls("group")
    lower = pl.col("group").str.to_lowercase().replace_strict(small, default=0)
    return large(table.filter(pl.len().over("group") > 3 * lower), 100)


def resampled(table, random):
    """Samples of 1,000 whose negative share is 10 or 20 points from the corpus's."""
    negative = (table["label"] == "negative").to_numpy()
    shares = [share for share in negative.mean() + np.array([-0.2, -0.1, 0.1, 0.2]) if share > 0]
    samples = []
    for group, share in enumerate(shares * 10):
        odds = np.where(negative, share / negative.sum(), (1 - share) / (~negative).sum())
        samples.append(table[random.choice(len(table), 1000, p=odds)].with_columns(group=group))
    return pl.concat(samples)


def corpora(random):
    """Each has its training documents, the peers' labelled ones, and its shifts."""

    def divided(table, units):
        tenth = random.permutation(len(table))[units.rank("dense") - 1] % 10
        return [table.filter(part) for part in (tenth < 7, tenth == 7, tenth > 7)]

    earlier, later = table_of("semeval2017", "train"), table_of("semeval2017", "test")
    train, held, unseen = divided(earlier, earlier["text"])
    shifts = {
        "Real: the test year": later.with_columns(group=0),
        # The test file is in order of subject.
        "Real: its subjects, 250 at a time": large(
            later.with_columns(group=pl.int_range(pl.len()) // 250), 250
        ),
        "Real: subjects seen in training": by_name(unseen),
        "Resampled, from 16% negative": resampled(unseen, random),
    }
    yield train, held, shifts
    train, held, unseen = divided(later, later["text"])
    yield train, held, {"Resampled, from 32% negative": resampled(unseen, random)}
    films = table_of("imdb", "train")
    train, _, unseen = divided(films, films["film"])
    held = train.sample(fraction=0.125, seed=0)
    shifts = {"Real: IMDB by film": large(unseen.rename({"film": "group"}), 25)}
    yield train.join(held, "text", how="anti"), held, shifts


def measured(model, held, table, folder):
    """For each group: the truth, each method's estimate, and the ends of the interval."""
    table = table.with_columns(pl.col("group").rank("dense"))
    truth = table.group_by("group").agg((pl.col("label") == "negative").mean()).sort("group")
    ours = [one.shares["negative"] for one in summarise(model, table, by="group").groups]
    np.savez(
        folder / "scores.npz",
        chances=model.predict_proba(table["text"]),
        groups=table["group"],
        held_chances=model.predict_proba(held["text"]),
        held_classes=model.classes_.searchsorted(held["label"]),
    )
    printed = subprocess.check_output([*peer("quapy_shares.py", "quapy"), folder / "scores.npz"])
    theirs = [np.array(json.loads(printed)[name])[:, 0] for name in METHODS[1:]]
    ends = [one.interval for one in ours]
    return np.column_stack([truth["label"], [one.value for one in ours], *theirs, ends])


def accuracy(arguments, folder):
    found = defaultdict(list)
    for seed in range(arguments.seeds):
        for at, (train, held, shifts) in enumerate(corpora(np.random.default_rng(seed))):
            run = folder / f"{seed}-{at}"
            simulate(train.select("text", "label"), owners=5, seed=seed, out=run)
            for kind, owner in ("personal", "owner-1"), ("shared", None):
                model = Classifier.load(run, owner=owner)
                for shift, table in shifts.items():
                    found[shift, kind].append(measured(model, held, table, folder))
    row("shift", "model", "groups", f"error: {', '.join(METHODS)}", "change", "covered", "width")
    for (shift, kind), runs in found.items():
        truth, *estimates, lows, highs = 100 * np.concatenate(runs).T
        errors = np.abs(estimates - truth)
        slopes = [np.polyfit(one[:, 0], one[:, 1:5], 1)[0] for one in runs if len(one) > 1]
        row(
            *(shift, kind, len(truth)),
            ", ".join(f"{error:.1f}" for error in errors.mean(axis=1)),
            ", ".join(f"{slope:.2f}" for slope in np.mean(slopes, axis=0)) if slopes else "",
            f"{np.mean((lows <= truth) & (truth <= highs)):.0%}",
            f"{np.mean(highs - lows):.0f}, needed {2 * np.quantile(errors[0], 0.95):.0f}",
        )


def speed(arguments, folder):
    run, file, tweets = folder / "run", folder / "days.csv", table_of("sentiment140", "all")
    simulate(table_of("semeval2017", "train"), owners=5, seed=0, out=run)
    row("tweets, over 365 days", "predict", "summarise --every month", "--every day --report")
    for size in 10_000, 100_000, 1_000_000:
        seconds = np.random.default_rng(0).integers(0, 365 * 86_400, size).astype("m8[s]")
        times = pl.Series((np.datetime64("2027-01-01") + seconds).astype("M8[ms]"))
        texts = tweets["text"].sample(size, with_replacement=True, seed=0)
        pl.DataFrame({"text": texts, "date": times.dt.strftime("%d/%m/%Y %T")}).write_csv(file)
        words = [SOTTOVOCE, "summarise", run, file, "--by", "date", "--every"]
        commands = {
            "predict": [SOTTOVOCE, "predict", run, file, "--out", folder / "labelled.csv"],
            "month": [*words, "month"],
            "day": [*words, "day", "--report", folder / "days.html"],
        }
        row(f"{size:,}", *alternating(commands, 3).values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "speed"])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        {"accuracy": accuracy, "speed": speed}[arguments.measure](arguments, Path(name))
