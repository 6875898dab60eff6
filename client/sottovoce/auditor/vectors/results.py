"""What an audit of vectors found, and how it reads in JSON, in a terminal and on a page."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec import to_builtins

from sottovoce.auditor.intervals import Estimate
from sottovoce.auditor.report import plots as plot
from sottovoce.auditor.report.axes import Axis
from sottovoce.auditor.report.rendering import render
from sottovoce.auditor.report.wording import contradictions, risk_lines, share, with_span
from sottovoce.auditor.risk import Guarantee, Risk, Verdict, guarantee_of, overall
from sottovoce.auditor.utility import AccuracyLost, WordsLost
from sottovoce.auditor.vectors.experiments import WordsRead
from sottovoce.auditor.vectors.keyed import Matches
from sottovoce.auditor.vectors.paper import wrong_link_rate
from sottovoce.client.release.file import Header


class Exposure(NamedTuple):
    row: int
    label: str
    text: str
    unique_words: int


@dataclass(frozen=True, kw_only=True, eq=False)
class VectorsAudit:
    header: Header
    documents: int
    candidates: int
    file_name: str
    file_bytes: int
    file_sha256: str
    keyless: Risk
    keyed: Risk
    membership: Risk
    matches: Matches = field(repr=False)
    words_read: WordsRead = field(repr=False)
    own_reference: bool
    paper_disclosure_risk: Estimate
    filter_false_positive_rate: float
    words_lost: WordsLost
    accuracy: AccuracyLost
    exposed: tuple[Exposure, ...] = field(repr=False)

    @property
    def risks(self) -> tuple[Risk, ...]:
        return self.keyless, self.keyed, self.words_read.risk, self.membership

    @property
    def guarantee(self) -> Guarantee:
        return guarantee_of(self.risks, self.epsilon)

    @property
    def verdict(self) -> Verdict:
        return overall(self.risks) if self.guarantee.stands else Verdict.SERIOUS

    @property
    def epsilon(self) -> float | None:
        return self.header.epsilon

    @property
    def worst(self) -> Risk:
        """The test with the highest rate. Membership is an area, so it is not compared."""
        return max(self.risks[:3], key=lambda risk: risk.measured.value)

    @property
    def disclosure_risk(self) -> float:
        return max(self.worst.measured.value, self.paper_disclosure_risk.value)

    @property
    def paper_wrong_links(self) -> float:
        return wrong_link_rate(self.paper_disclosure_risk.value, self.documents)

    @property
    def advice(self) -> str:
        if self.epsilon is None:
            return (
                "Treat these vectors as you would the text. To share less, make them with "
                "--epsilon, or train together without releasing vectors at all."
            )
        if found := contradictions(self.risks):
            return " ".join([*found, "The stated ε is false; do not release this file."])
        if self.verdict in (Verdict.SERIOUS, Verdict.SOME):
            return f"Randomising at ε = {self.epsilon:g} allows this much. A smaller ε allows less."
        return (
            f"Whatever these tests found, the guarantee at ε = {self.epsilon:g} limits what any "
            "observer can learn about one document."
        )

    def as_json(self) -> dict[str, object]:
        linked = max(self.keyless.measured.value, self.keyed.measured.value)
        return {
            "verdict": self.verdict.key,
            "guarantee": self.guarantee.value,
            "disclosure_risk": self.disclosure_risk,
            "information_loss": wrong_link_rate(linked, self.documents),
            "chance": self.worst.chance,
            "epsilon": self.epsilon,
            **{risk.name: risk.measured.value for risk in self.risks},
            "paper_disclosure_risk": self.paper_disclosure_risk.value,
            "paper_information_loss_links": self.paper_wrong_links,
            "paper_information_loss_collisions": self.filter_false_positive_rate,
            "words_recovered": len(self.words_read.words),
            "words_lost": asdict(self.words_lost),
            "accuracy": asdict(self.accuracy),
            "documents": self.documents,
            "candidates": self.candidates,
            "risks": [risk.as_json() for risk in self.risks],
            "spec": to_builtins(self.header.spec),
            "sha256": self.file_sha256,
        }

    def as_text(self) -> str:
        lost, accuracy = self.words_lost, self.accuracy
        return "\n".join(
            [
                f"{self.verdict.value}. {self.advice}\n",
                *map(risk_lines, self.risks),
                "\nThe paper's measures, which say nothing about safety",
                f"  DR: {with_span(self.paper_disclosure_risk)}",
                f"  IL: {share(self.paper_wrong_links)} as wrong links, "
                f"{share(self.filter_false_positive_rate)} as filter collisions",
                "What sanitising cost",
                f"  words lost to collisions: {lost.lost:,} of {lost.words:,}, "
                f"or {share(lost.share_of_text)} of the text",
                f"  accuracy: {with_span(accuracy.sanitised)}, "
                f"against {share(accuracy.unsanitised.value)} unsanitised",
            ]
        )

    def as_page(self, *, internal: bool = False) -> str:
        """The report. Only an `internal` one holds any document, word or label."""
        accuracy = self.accuracy
        read = plot.histogram(
            "How much of each document was read",
            {"": self.words_read.shares},
            Axis("Share of its words", percent=True, limits=(0, 1)),
            f"Frequency analysis placed {len(self.words_read.words):,} distinct words rightly.",
            bins=20,
        )
        membership = plot.roc_plot(
            "Telling whether a document was released",
            {"Key holder": (self.matches.inside, self.matches.outside)},
            "The nearer the curve is to the top left corner, the more is disclosed.",
        )
        accuracy_plot = plot.interval_plot(
            "Accuracy on held-out documents",
            {"From the words": accuracy.unsanitised, "From the vectors": accuracy.sanitised},
            note="The dashed line is always answering the commonest label.",
            reference=accuracy.chance,
        )
        return render(
            Path(__file__).with_name("report.html"),
            audit=self,
            internal=internal,
            risk_plots=[read, membership],
            accuracy_plot=accuracy_plot,
            odds=_odds(self.epsilon or 0),
        )


def _odds(epsilon: float) -> str:
    if epsilon > 20:
        return "more than 400 million"
    return f"{math.exp(epsilon):,.{2 if epsilon < 3 else 0}f}"
