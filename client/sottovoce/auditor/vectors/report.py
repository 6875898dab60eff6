"""The HTML report on a vectors file."""

import math
from pathlib import Path

from sottovoce.auditor import page
from sottovoce.auditor.vectors.results import VectorsAudit


def vectors_page(audit: VectorsAudit, *, internal: bool) -> str:
    accuracy, findings = audit.accuracy, audit.findings
    risk_plots = [
        page.histogram(
            "How much of each document was read",
            {"": audit.words_read.shares},
            page.Axis("Share of its words", percent=True, limits=(0, 1)),
            f"Frequency analysis placed {len(audit.words_read.words):,} distinct words rightly.",
            bins=20,
        ),
        page.roc_plot(
            "Telling whether a document was released",
            {"Key holder": (findings.inside, findings.outside)},
            "The nearer the curve is to the top left corner, the more is disclosed.",
        ),
    ]
    accuracy_plot = page.interval_plot(
        "Accuracy on held-out documents",
        {"From the words": accuracy.unsanitised, "From the vectors": accuracy.sanitised},
        note="The dashed line is always answering the commonest label.",
        reference=accuracy.chance,
    )
    return page.render(
        Path(__file__).with_name("report.html"),
        audit=audit,
        internal=internal,
        risk_plots=risk_plots,
        accuracy_plot=accuracy_plot,
        odds=_odds(audit.epsilon or 0),
    )


def _odds(epsilon: float) -> str:
    if epsilon > 20:
        return "more than 400 million"
    return f"{math.exp(epsilon):,.{2 if epsilon < 3 else 0}f}"
