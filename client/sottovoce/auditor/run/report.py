"""A run's audit as a page. Unless it is internal, the page holds no text, word or key."""

import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from markupsafe import Markup

from sottovoce.auditor.intervals import Estimate
from sottovoce.auditor.report import plots as plot
from sottovoce.auditor.report.axes import Axis
from sottovoce.auditor.report.rendering import render
from sottovoce.auditor.report.wording import share, span
from sottovoce.auditor.run import summary
from sottovoce.auditor.run.attacks.attack_metrics import normal_scores, true_positive_ceiling
from sottovoce.auditor.run.checks.ledger_checks import Message
from sottovoce.auditor.run.measured_epsilon import describe_epsilon, epsilon_figures
from sottovoce.auditor.run.results import RunResults

_MOST_EXPOSED = 10
_FEWEST_VALUES = 100  # from which the noise found is worth showing
_EXCERPT = 300  # characters
_MOST_OWNERS_PLOTTED = 30
_CONTENTS = {
    "counts": "How many documents are in each class",
    "sums": "Each class's sum at each position",
    "gradient": "A gradient",
    "calibration": "How confident the model is",
    "residuals": "How much probability each class is wrongly given and denied",
    "confusion": "Counts of each class's predictions",
    "margins": "Counts of right and wrong predictions for each class",
    "tally": "Counts of right and wrong predictions",
}


def run_page(audit: RunResults, *, internal: bool = False) -> str:
    """The report. With `internal` it quotes the most exposed documents."""
    measured = audit.measured_epsilon
    return render(
        Path(__file__).with_name("report.html"),
        audit=audit,
        plan=audit.federation.plan,
        conclusion=summary.conclusion_of(audit),
        headline_figures=_headline_figures(audit),
        auc_plot=_auc_plot(audit),
        sent=_sent(audit),
        cards=[replace(one.membership, test=one.observer.name) for one in audit.findings],
        plots=_plots(audit),
        owner_headings=summary.OWNER_HEADINGS,
        owner_rows=summary.owner_rows(audit),
        measured=measured and (describe_epsilon(measured), epsilon_figures(measured)),
        information=summary.information_lines(audit),
        member=np.concatenate([owner.sent.member for owner in audit.owners]),
        exposed=_most_exposed(audit) if internal else None,
    )


def _headline_figures(audit: RunResults) -> list[tuple[str, str, str]]:
    best, owner = audit.strongest, audit.top_spender
    linked, wrong = best.disclosure_risk, best.information_loss
    guarantee = ("None", "an exact run adds no noise")
    if owner.epsilon is not None:
        guarantee = (f"ε = {owner.epsilon:.2f}", f"at δ = {audit.federation.plan.delta:g}")
        if not audit.guarantee.stands:
            guarantee = ("In doubt", f"the record states {guarantee[0]}")
    sent = "Sent" if len(audit.owners) == 1 else "Sent by each owner"
    size, count = summary.size_text(owner.bytes_sent), f"in {len(owner.sent.messages)} messages"
    figures = [("Guarantee", *guarantee), (sent, size, count)]
    if linked.trials and wrong.trials:
        note = f"of training documents are linked ({span(linked)})"
        figures.append(("Disclosure risk (DR)", share(linked.value), note))
        note = f"of held-out ones are too ({span(wrong)}); only the gap is a leak"
        figures.append(("Randomness level (IL)", share(wrong.value), note))
    return figures


def _auc_plot(audit: RunResults) -> Markup:
    estimates = {one.observer.name: one.membership.measured for one in audit.findings}
    worst = audit.worst_case_auc
    estimates["Worst case, calculated"] = Estimate(worst, worst, worst, 0)
    ticks = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
    note = "A coin gets 50%. Bars are 95% intervals. The worst case knows every other document."
    if audit.epsilon is not None:
        note += f" The dashed line, {audit.auc_ceiling:.1%}, is the most that ε allows."
    return plot.interval_plot(
        "How often each observer tells a training document from a held-out one",
        estimates,
        Axis(percent=True, limits=(0.4, 1.0), ticks=ticks),
        note,
        reference=None if audit.epsilon is None else audit.auc_ceiling,
    )


def _sent(audit: RunResults) -> list[list[str]]:
    """The top spender's messages, by what they hold."""
    groups: dict[tuple[str, str], list[Message]] = defaultdict(list)
    for message in audit.top_spender.sent.messages:
        groups[message.request.query.kind, message.request.query.split].append(message)
    rows, rho = [], audit.top_spender.sent.rho
    for (kind, split), messages in groups.items():
        opened = [one for one in messages if one.noise is not None]
        values = sum(one.length for one in opened)
        energy = sum((one.noise or 0) ** 2 * one.length for one in opened)
        rows.append(
            [
                _CONTENTS.get(kind, kind),
                "training" if split == "train" else split,
                f"{len(messages):,}",
                f"{sum(one.length for one in messages):,}",
                summary.size_text(sum(one.size for one in messages)),
                f"{sum(one.rho for one in messages) / rho:.0%}" if 0 < rho < math.inf else "–",
                f"{math.sqrt(energy / values):.2f}" if values >= _FEWEST_VALUES else "–",
            ]
        )
    return rows


def _plots(audit: RunResults) -> list[Markup]:
    best, rho = audit.strongest, audit.top_spender.sent.rho
    if not best.membership.measured.trials:
        return []
    curves = {one.observer.name: one.scores.evaluation() for one in audit.findings}
    ceiling = []
    if math.isfinite(rho):
        rates, allowed = np.geomspace(0.001, 1, 120), best.scores.cases.allowed_exposure(rho)
        limit = [true_positive_ceiling(allowed, rate) for rate in rates]
        ceiling.append(plot.Series("The most that ε allows", rates, limit, dashed=True, colour=7))
    ranked = replace(best.scores, values=normal_scores(best.scores.values)).evaluation()
    plots = [
        plot.roc_plot(
            "Documents found against false accusations",
            curves,
            "A curve near the diagonal means that the observer is guessing.",
            extra=ceiling,
        ),
        plot.roc_plot(
            "The same, where the observer is surest",
            curves,
            "The left end rests on a few held-out documents, so it can stray above the limit.",
            log=True,
            extra=ceiling,
        ),
        plot.histogram(
            "The strongest observer's scores",
            dict(zip(("Trained on", "Held out"), ranked, strict=True)),
            Axis("Score, ranked and in deviations", limits=(-3, 3)),
            "The more the two overlap, the less a score says about a document.",
            bins=20,
        ),
    ]
    if 1 < len(audit.owners) <= _MOST_OWNERS_PLOTTED:
        plots.append(
            plot.interval_plot(
                "Each owner's membership AUC",
                {one.sent.name: one.membership for one in audit.owners if one.membership.trials},
                Axis(percent=True, limits=(0, 1), ticks=(0, 0.5, 1)),
                "For the strongest observer. The dashed line is chance.",
                reference=0.5,
            )
        )
    return plots


def _most_exposed(audit: RunResults) -> list[list[str]]:
    """The training documents that the strongest observer is surest of."""
    scores, candidates = audit.strongest.scores, audit.candidates
    members = np.flatnonzero(scores.cases.member)
    held_out = np.sort(scores.values[~scores.cases.member])
    rows = []
    for case in members[np.argsort(-scores.values[members], kind="stable")[:_MOST_EXPOSED]]:
        index = int(scores.cases.documents[case])
        document = candidates.documents.table.row(index, named=True)
        beaten = int(np.searchsorted(held_out, scores.values[case]))
        rows.append(
            [
                document["text"][:_EXCERPT] + "…" * (len(document["text"]) > _EXCERPT),
                audit.federation.roster[candidates.owner_indices[index]].name,
                audit.federation.labels[document["class"]],
                f"{document['row']:,}",
                f"{beaten:,} of {len(held_out):,}",
            ]
        )
    return rows
