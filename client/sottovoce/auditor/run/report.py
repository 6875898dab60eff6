"""A run's audit as a page. Unless it is internal, the page holds no text, word or key."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np
from markupsafe import Markup

from sottovoce.auditor.report import render, roc_plot
from sottovoce.auditor.run import summary
from sottovoce.auditor.run.attacks.attack_metrics import true_positive_ceiling
from sottovoce.auditor.run.checks.ledger_checks import Message
from sottovoce.auditor.run.results import RunResults
from sottovoce.auditor.wording import excerpt, size
from sottovoce.client.pages import plots as plot
from sottovoce.client.pages.axes import Axis
from sottovoce.common.results.intervals import Estimate

_MOST_EXPOSED = 10
_FEWEST_VALUES = 100  # from which the noise found is worth showing
_CONTENTS = {
    "counts": "How many documents are in each class",
    "pooled": "The sum at each position, over all classes",
    "sums": "Each class's sum at each position",
    "gradient": "A gradient",
    "calibration": "How confident the model is",
    "residuals": "How much probability each class is wrongly given and denied",
    "confusion": "Counts of each class's predictions",
    "margins": "Counts of right and wrong predictions for each class",
    "tally": "Counts of right and wrong predictions",
    "brier": "How far an earlier model's probabilities are from the labels",
}


def run_page(audit: RunResults, *, internal: bool = False) -> str:
    """The report. With `internal` it quotes the most exposed documents."""
    return render(
        Path(__file__).with_name("report.html"),
        audit=audit,
        summary=summary,
        auc_plot=_auc_plot(audit),
        sent=_sent(audit),
        plots=_roc_plots(audit) if audit.strongest.membership.measured.trials else [],
        internal=internal,
        exposed=_most_exposed(audit) if internal else None,
    )


def _auc_plot(audit: RunResults) -> Markup:
    worst, ceiling = audit.worst_case_auc, audit.epsilon and audit.strongest.membership.ceiling
    estimates = {name: risk.measured for name, risk in audit.tests("membership")}
    estimates["Worst case, calculated"] = Estimate(worst, (worst, worst))
    title = "How often each observer tells a training document from a held-out one"
    note = "Bars are 95% intervals." + " The dashed line is the ceiling." * bool(ceiling)
    axis = Axis(percent=True, limits=(0.4, 1.0), ticks=(0.5, 0.75, 1.0))
    return plot.interval_plot(title, estimates, axis, note, reference=ceiling)


def _sent(audit: RunResults) -> list[list[str]]:
    """The top spender's messages, by what they hold."""
    groups: dict[tuple[str, str], list[Message]] = defaultdict(list)
    for message in audit.top_spender.messages:
        groups[message.request.query.kind, message.request.query.split].append(message)
    rows, paid = [], 0.0
    whole = sum(one.rho for key in groups if key[1] == "train" for one in groups[key])
    for (kind, split), messages in groups.items():
        share = "–"
        if split == "train" and 0 < whole < math.inf:
            # Rounding the running total makes the shares add up to 100.
            before, paid = paid, paid + 100 * sum(one.rho for one in messages) / whole
            share = f"{round(paid) - round(before)}%"
        opened = [one for one in messages if one.noise is not None]
        values = sum(one.length for one in opened)
        energy = sum((one.noise or 0) ** 2 * one.length for one in opened)
        counts = f"{len(messages):,}", f"{sum(one.length for one in messages):,}"
        noise = f"{math.sqrt(energy / values):.2f}" if values >= _FEWEST_VALUES else "–"
        sent = size(sum(one.size for one in messages))
        rows.append([_CONTENTS.get(kind, kind), split, *counts, sent, share, noise])
    return rows


def _roc_plots(audit: RunResults) -> list[Markup]:
    curves, extra = {one.observer.name: one.scores.evaluation() for one in audit.findings}, []
    if math.isfinite(audit.rho):
        rates = np.geomspace(0.001, 1, 120)
        allowed = audit.candidates.cases.allowed_exposure(audit.rho)
        limit = [true_positive_ceiling(allowed, rate) for rate in rates]
        extra.append(plot.Series("The ceiling", rates, limit, dashed=True, colour=7))
    near = "A curve near the diagonal means that the observer is guessing."
    stray = "The left end rests on a few held-out documents, so it can stray above the ceiling."
    return [
        roc_plot("Documents found against false accusations", curves, near, extra=extra),
        roc_plot("The same, where it is surest", curves, stray, log=True, extra=extra),
    ]


def _most_exposed(audit: RunResults) -> list[list[str]]:
    """The training documents that the strongest observer is surest of."""
    scores, table = audit.strongest.scores, audit.candidates.documents.table
    roster, labels = audit.federation.roster, audit.federation.labels
    members = np.flatnonzero(scores.cases.member)
    held_out = np.sort(scores.values[~scores.cases.member])
    rows = []
    for case in members[np.argsort(-scores.values[members], kind="stable")[:_MOST_EXPOSED]]:
        document = table.row(int(scores.cases.documents[case]), named=True)
        beaten = int(np.searchsorted(held_out, scores.values[case]))
        owner, label = roster[document["owner"]].name, labels[document["class"]]
        place = f"{document['row']:,}", f"{beaten:,} of {len(held_out):,}"
        rows.append([excerpt(document["text"]), owner, label, *place])
    return rows
