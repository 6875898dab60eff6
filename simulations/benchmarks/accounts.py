"""What the accounts add to `join`, with a million documents and several earlier runs.

    python simulations/benchmarks/accounts.py CORPUS [--documents N] [--runs N]

The corpus's texts are repeated, each time with a different pair of words after them.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from sottovoce.client.keys.identity import Identity
from sottovoce.client.privacy.accounts import PARTICIPANTS, Accounts, Admission, participants_of
from sottovoce.client.privacy.documents import Documents
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.ledger import Charge, Ledger, RunCharges
from sottovoce.client.privacy.policy import Policy
from sottovoce.client.reading import read_corpus
from sottovoce.common.settings.plan import Plan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--documents", type=int, default=10**6)
    parser.add_argument("--runs", type=int, default=6)
    arguments = parser.parse_args()
    texts, row = read_corpus(arguments.corpus).texts, pl.Series(np.arange(arguments.documents))
    ends = " a" + (row // 1000).cast(pl.String) + " b" + (row % 1000).cast(pl.String)
    documents = Documents(pl.DataFrame({"text": texts.gather(row % len(texts)) + ends}))
    report: dict[str, object] = {"megabytes": documents.texts.str.len_bytes().sum() / 1e6}

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        cpu, wall = time.process_time(), time.perf_counter()
        yield
        report[name] = {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}

    with tempfile.TemporaryDirectory() as folder:
        site, plan, runs = Site(Path(folder)), Plan(), [*map(str, range(arguments.runs))]
        site.create(Identity.generate("owner"), Policy())
        ledger = Ledger(dict.fromkeys(runs, RunCharges((Charge("train", plan.rho),))))
        with timed("tokenising, which sanitising then need not do"):
            documents = Documents(documents.table, documents.tokenised())
        admission = Admission(Accounts(site, ledger), documents, plan, Policy())
        with timed("naming"):
            names = admission.names
        for number, run in enumerate(runs, 1):  # a file that grew to this size
            site.run(run).path.mkdir(parents=True)
            earlier = participants_of(names.head(len(names) * number // (len(runs) + 1)))
            PARTICIPANTS.write(site.run(run).participants, earlier)
        with timed("admitting"):
            report["able"] = len(admission.documents)
        with timed("counting"):
            report["new"] = admission.counts.new
        with timed("recording"):
            PARTICIPANTS.write(site.path / "participants", admission.participants())
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
