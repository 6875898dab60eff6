"""How often the audit of a sound run raises an alarm: false_alarms.py [RUNS] [OPTION].

Each run gives three owners 60 to 400 of the bundled sample's reviews. Runs are audited in turn as
a whole and by one owner alone. With --exact, every run should raise one. With --sample, each
run is a default one of the whole sample, and each owner audits it. --canary makes canary audits.
"""

import argparse
import json
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from sottovoce.auditor import audit_run
from sottovoce.auditor.risk import gate
from sottovoce.client import read_corpus
from sottovoce.client.privacy.layout import simulated_sites
from sottovoce.common.features.spec import Spec
from sottovoce.common.settings.plan import Plan
from sottovoce.simulations import canary, simulate
from sottovoce.simulations.sample import sample_files

MAX_RISK = 0.34  # just above what the default ε allows
SPEC = Spec(positions=2**13)  # fewer than the default, whose noise would take most of the time


def outcomes(runs: int, *, exact: bool = False) -> Counter[str]:
    """How many runs got each verdict, and each result of --max-risk."""
    corpora = [read_corpus(file) for file in sample_files()]
    found: Counter[str] = Counter()
    for seed in range(runs):
        random = np.random.default_rng(seed)
        size = round(60 * (400 / 60) ** random.random())
        drawn = [corpus.take(random.permutation(400)[:size]) for corpus in corpora]
        sources = [list(zip(corpus.texts, corpus.labels, strict=True)) for corpus in drawn]
        with tempfile.TemporaryDirectory() as folder:
            simulate(*sources, plan=Plan(exact=exact), spec=SPEC, seed=seed, out=folder)
            audit = audit_run(folder, owner="owner-1" if seed % 2 else None)
        status = gate(audit.risks, MAX_RISK, audit.guarantee)
        found.update([f"verdict {audit.verdict.key}", f"gate {status.name.lower()}"])
    return found


def sample_verdicts(runs: int) -> Counter[str]:
    found: Counter[str] = Counter()
    for seed in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            simulate(*sample_files(), seed=seed, out=folder)
            found.update(audit_run(site).verdict.key for site in simulated_sites(Path(folder)))
    return found


def canary_bounds(runs: int) -> dict[str, float]:
    audits = [canary(seed=seed) for seed in range(runs)]
    bounds = [audit.lower_bound for audit in audits]
    refuted = sum(audit.refuted for audit in audits)
    return {
        "mean": sum(bounds) / runs,
        "least": min(bounds),
        "most": max(bounds),
        "refuted": refuted,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=int, nargs="?", default=300)
    others = {
        "--exact": partial(outcomes, exact=True),
        "--sample": sample_verdicts,
        "--canary": canary_bounds,
    }
    for option, measure in others.items():
        parser.add_argument(option, dest="measure", action="store_const", const=measure)
    arguments = parser.parse_args()
    print(json.dumps((arguments.measure or outcomes)(arguments.runs), sort_keys=True))
