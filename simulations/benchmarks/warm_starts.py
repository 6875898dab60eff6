"""Twelve runs that build on each other, in memory and on training files alone.

Each change, such as _DECAY=1, adds a column with that constant of warm_start.py altered.
"""

import argparse
from unittest import mock

import numpy as np
from embeddings import add_cache_argument
from harness import row
from tuning import KEY, STRIDE, PooledSum, sanitised

from sottovoce.client.privacy.snapshot import Snapshot
from sottovoce.client.using.scorer import Scorer
from sottovoce.common.protocol.linear import predictions
from sottovoce.common.settings.plan import Plan
from sottovoce.server.training import train, warm_start


def compare(name, plan, lifetime, changes, encoder):
    """Accuracy on a fifth of the file: of the last run alone, one run on all, and the twelve."""
    documents, federation, vectors = sanitised(name, plan, encoder)
    random = np.random.default_rng(0)
    held_out, rest = np.split(random.permutation(len(vectors)), [len(vectors) // 5])
    months = np.array_split(rest, 12)
    runs = [np.concatenate(months[max(0, end - lifetime) : end]) for end in range(1, 13)]
    shape = federation.spec.positions + STRIDE, len(federation.labels)
    normals = None if plan.exact else random.standard_normal(shape, np.float32)

    def accuracy(runs):
        learnt = None
        for number, indices in enumerate(runs):
            snapshot = Snapshot.of(documents.take(indices), KEY, federation, vectors.take(indices))
            ask, start = PooledSum(snapshot, federation, normals), warm_start.WarmStart(learnt)
            ask.rounds = 30 * number  # so that each run has noise of its own
            fit = train(ask, federation, start)
            learnt = start.learnt(str(number), "")
        weights = fit.weights.reshape(fit.view.width, -1)
        scores = Scorer(fit.view, weights, vectors.matrix.shape[1]).scores(vectors.take(held_out))
        return f"{100 * np.mean(predictions(scores) == documents.classes[held_out]):.2f}"

    yield from map(accuracy, (runs[-1:], [rest], runs))
    for constant, value in (change.split("=") for change in changes):
        with mock.patch.object(warm_start, constant, float(value)):
            yield accuracy(runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("changes", nargs="*")
    parser.add_argument("--corpora", nargs="*", default=["imdb", "semeval2017", "goemotions"])
    parser.add_argument("--model", default="logistic")
    parser.add_argument("--exact", action="store_true")
    parser.add_argument("--lifetime", type=int, default=5, help="the runs that a document is in")
    add_cache_argument(parser)
    arguments = parser.parse_args()
    plan = Plan(arguments.model, arguments.exact, validation=0, test=0)
    row("corpus", "last run alone", "one run on all", "twelve runs", *arguments.changes)
    for name in arguments.corpora:
        row(name, *compare(name, plan, arguments.lifetime, arguments.changes, arguments.encoder))
