"""`summarise` beside QuaPy's PCC (averaging), PACC and EMQ, on the same model's scores.

Five owners train on 70% of a corpus. The peers get a further 10%, with labels, from which to learn
the shares and the model's confusions. The figures are for the negative share, in points.
"Change" is the slope of the estimates on the true shares. "Needed" is the width of the narrowest
interval of fixed width about the estimates that would have covered 95%.

`tune` chooses the part of a change that `summarise` passes on to the prior. It opens no test file,
and has seeds of its own. The rule is the candidate with the least mean error, where real and
resampled shifts count half each, and within a half every shift and model counts alike. Then it
chooses the interval's drift and the two parts that it spans: those with the least mean width that
cover 95% on average, and 90% of every shift with each model.
"""

import argparse
import json
import subprocess
import tempfile
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from harness import SOTTOVOCE, alternating, data_folder, peer, row

from sottovoce.client import Classifier, summarise
from sottovoce.client.using.shares import Scored, corrected, interval
from sottovoce.simulations import simulate

DATA = data_folder()
METHODS = ["summarise", "PCC", "PACC", "EMQ"]
CANDIDATES = np.arange(14, 21) / 20
DRIFTS = 0.05, 0.15, 0.25
LOWER_PARTS = 0.0, 0.5
UPPER_PARTS = 0.95, 1.0
FIRST_TUNING_SEED = 100


def table_of(name, part):
    return pl.read_csv(DATA / name / f"{part}.csv.gz").unique("text", maintain_order=True)


def large(table, fewest):
    return table.filter(pl.len().over("group") >= fewest)


def resampled(table, random):
    """Samples of 1,000 whose negative share is 10 or 20 points from the corpus's."""
    negative = (table["label"] == "negative").to_numpy()
    shares = [share for share in negative.mean() + np.array([-0.2, -0.1, 0.1, 0.2]) if share > 0]
    samples = []
    for group, share in enumerate(shares * 10):
        odds = np.where(negative, share / negative.sum(), (1 - share) / (~negative).sum())
        samples.append(table[random.choice(len(table), 1000, p=odds)].with_columns(group=group))
    return pl.concat(samples)


def in_runs(table, size):
    """SemEval's test file, and the second half of its training file, are in order of subject."""
    return table.with_columns(group=pl.int_range(pl.len()) // size)


def divided(table, units, random):
    """The training documents, the peers' labelled ones and the rest, with no unit in two."""
    tenth = random.permutation(len(table))[units.rank("dense") - 1] % 10
    return [table.filter(part) for part in (tenth < 7, tenth == 7, tenth > 7)]


def from_training_files(random):
    """For each corpus: its training documents, the peers' labelled ones, and its shifts."""
    tweets = table_of("semeval2017", "train")
    subjects = in_runs(tweets.tail(20_000), 250)
    *_, new = divided(subjects, subjects["group"] // 2, random)
    tweets = tweets.join(new, "text", how="anti", maintain_order="left")
    train, held, unseen = divided(tweets, tweets["text"], random)
    seen = subjects.join(unseen, "text", how="semi", maintain_order="left")
    shifts = {
        "Real: new subjects": new,
        "Real: subjects seen in training": seen.with_columns(pl.col("group") // 2),
        "Resampled: tweets": resampled(unseen, random),
    }
    yield train, held, shifts

    films = table_of("imdb", "train").rename({"film": "group"})
    train, held, unseen = divided(films, films["group"], random)
    shifts = {"Real: IMDB by film": large(unseen, 25), "Resampled: IMDB": resampled(unseen, random)}
    yield train, held, shifts

    products = table_of("domains", "train").rename({"owner": "group"})
    train, held, unseen = divided(products, products["text"], random)
    yield train, held, {"Real: domains": unseen, "Resampled: domains": resampled(unseen, random)}


def with_test_year(random):
    corpora = from_training_files(random)
    train, held, shifts = next(corpora)
    later = table_of("semeval2017", "test")
    shifts["Real: the test year"] = later.with_columns(group=0)
    shifts["Real: its subjects"] = large(in_runs(later, 250), 250)
    yield train, held, shifts
    yield from corpora


def cases(corpora, seeds, folder):
    """Each shift's name and documents, with each kind of model and the peers' documents."""
    for seed in seeds:
        for at, (train, held, shifts) in enumerate(corpora(np.random.default_rng(seed))):
            run = folder / f"{seed}-{at}"
            simulate(train.select("text", "label"), owners=5, seed=seed, out=run)
            for kind, owner in ("personal", "owner-1"), ("shared", None):
                model = Classifier.load(run, owner=owner)
                for shift, table in shifts.items():
                    yield (shift, kind), table, model, held


def tune(arguments, folder):
    seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + arguments.seeds)
    errors, ends = defaultdict(list), defaultdict(list)
    for case, table, model, _ in cases(from_training_files, seeds, folder):
        counts = np.array((model.personal.own if model.personal else model.model).counts)
        texts = table["text"].unique()
        scores = pl.DataFrame({"text": texts, "chances": model.predict_proba(texts)})
        for group in table.join(scores, "text").partition_by("group"):
            digests = group["text"].hash().to_numpy()
            scored = Scored(group["chances"].to_numpy(), np.ones(len(group)), digests)
            truth = (group["label"] == "negative").mean()
            estimates = np.array([corrected(scored, counts, part)[0] for part in CANDIDATES])
            errors[case].append(100 * np.abs(estimates - truth))
            for drift, part in product(DRIFTS, LOWER_PARTS + UPPER_PARTS):
                ends[case, drift, part].append(interval(scored, counts, part, drift)[0] - truth)
    print("Passed on:", least_error(errors))
    print("Drift, and the range passed on:", narrowest(list(errors), ends))


def least_error(errors):
    row("shift", "model", *CANDIDATES)
    halves = defaultdict(list)
    for (shift, kind), groups in errors.items():
        halves[shift.startswith("Real")].append(np.mean(groups, axis=0))
        row(shift, kind, *np.mean(groups, axis=0).round(1))
    overall = np.mean([np.mean(half, axis=0) for half in halves.values()], axis=0)
    row("All", "", *overall.round(2))
    return CANDIDATES[overall.argmin()]


def narrowest(every_case, ends):
    """`ends` has each group's interval, less its true share."""
    row("drift", "from", "to", "covered", "least covered", "width")
    widths = {}
    for drift, *parts in product(DRIFTS, LOWER_PARTS, UPPER_PARTS):
        spans = [np.hstack([ends[case, drift, part] for part in parts]) for case in every_case]
        covered = [np.mean((one.min(axis=1) <= 0) & (one.max(axis=1) >= 0)) for one in spans]
        width = 100 * np.mean([np.ptp(one, axis=1).mean() for one in spans])
        row(drift, *parts, f"{np.mean(covered):.0%}", f"{min(covered):.0%}", f"{width:.1f}")
        if np.mean(covered) >= 0.95 and min(covered) >= 0.9:
            widths[drift, *parts] = width
    return min(widths, key=widths.get, default="none covers enough")


def measured(model, held, table, file):
    """For each group: the truth, our estimate and its ends. The peers' scores go to `file`."""
    table = table.with_columns(pl.col("group").rank("dense"))
    truth = table.group_by("group").agg((pl.col("label") == "negative").mean()).sort("group")
    ours = [one.shares["negative"] for one in summarise(model, table, by="group").groups]
    np.savez(
        file,
        chances=model.predict_proba(table["text"]),
        groups=table["group"],
        held_chances=model.predict_proba(held["text"]),
        held_classes=model.classes_.searchsorted(held["label"]),
    )
    return np.column_stack([truth["label"], [(one.value, *one.interval) for one in ours]])


def accuracy(arguments, folder):
    ours = {}
    for case, table, model, held in cases(with_test_year, range(arguments.seeds), folder):
        file = folder / f"{len(ours)}.npz"
        ours[file] = case, measured(model, held, table, file)
    printed = subprocess.check_output([*peer("quapy_shares.py", "quapy"), *ours])
    found = defaultdict(list)
    for (case, figures), line in zip(ours.values(), printed.splitlines(), strict=True):
        theirs = [np.array(json.loads(line)[name])[:, 0] for name in METHODS[1:]]
        found[case].append(np.column_stack([figures[:, :2], *theirs, figures[:, 2:]]))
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


MEASURES = {"tune": tune, "accuracy": accuracy, "speed": speed}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        MEASURES[arguments.measure](arguments, Path(name))
