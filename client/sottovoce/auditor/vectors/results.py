"""What an audit of vectors found, and how it reads in JSON, in a terminal and on a page."""

import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sottovoce.auditor import wording
from sottovoce.auditor.report import render, roc_plot
from sottovoce.auditor.risk import Guarantee, Risk, Verdict, guarantee_of, overall
from sottovoce.auditor.utility import AccuracyLost, WordsLost
from sottovoce.auditor.vectors.experiments import WordsRead
from sottovoce.auditor.vectors.keyed import Matches
from sottovoce.auditor.vectors.paper import wrong_link_rate
from sottovoce.auditor.wording import RESULTS, json_of, results
from sottovoce.client.pages import plots as plot
from sottovoce.client.pages.axes import Axis
from sottovoce.client.release.file import Header
from sottovoce.common.output.display import counted, share, text_table
from sottovoce.common.results.intervals import Estimate, with_span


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
    exposed: list[tuple[str, str, int, int]] = field(repr=False)  # text, label, row, unique words

    @property
    def risks(self) -> tuple[Risk, ...]:
        return self.keyless, self.keyed, self.words_read.risk, self.membership

    @property
    def guarantee(self) -> Guarantee:
        return guarantee_of(self.risks, self.epsilon)

    @property
    def verdict(self) -> Verdict:
        return overall(self.risks) if self.guarantee is Guarantee.HOLDS else Verdict.SERIOUS

    @property
    def epsilon(self) -> float | None:
        return self.header.epsilon

    @property
    def disclosure_risk(self) -> float:
        return max(
            self.paper_disclosure_risk.value, *(one.measured.value for one in self.risks[:3])
        )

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
        if found := wording.contradictions(self.risks):
            return " ".join([*found, "The stated ε is false; do not release this file."])
        if self.verdict in (Verdict.SERIOUS, Verdict.SOME):
            return f"Randomising at ε = {self.epsilon:g} allows this much. A smaller ε allows less."
        return (
            f"Whatever these tests found, the guarantee at ε = {self.epsilon:g} limits what any "
            "observer can learn about one document."
        )

    @property
    def costs(self) -> str:
        return wording.costs(self.words_lost, self.accuracy, "from the vectors", "from the words")

    def as_json(self) -> dict[str, object]:
        linked = max(self.keyless.measured.value, self.keyed.measured.value)
        worst = max(self.risks[:3], key=lambda risk: risk.measured.value)  # membership is no rate
        found = {
            "verdict": self.verdict.key,
            "guarantee": self.guarantee.value,
            "disclosure_risk": self.disclosure_risk,
            "information_loss": wrong_link_rate(linked, self.documents),
            "chance": worst.chance,
            "epsilon": self.epsilon,
            **{risk.name: risk.measured.value for risk in self.risks},
            "paper_disclosure_risk": self.paper_disclosure_risk.value,
            "paper_information_loss_links": self.paper_wrong_links,
            "paper_information_loss_collisions": self.filter_false_positive_rate,
            "words_recovered": len(self.words_read.words),
            "words_lost": self.words_lost,
            "accuracy": self.accuracy,
            "documents": self.documents,
            "candidates": self.candidates,
            "risks": [risk.as_json() for risk in self.risks],
            "spec": self.header.spec,
            "sha256": self.file_sha256,
        }
        return {name: json_of(value) for name, value in found.items()}

    def as_text(self) -> str:
        table = text_table([["", *RESULTS], *([risk.test, *results(risk)] for risk in self.risks)])
        table = "\n".join([table, *wording.footnote(self.risks)])
        return (
            f"{self.verdict.value}. {self.advice}\n\n{table}\n\n"
            "The paper's measures, which say nothing about safety\n"
            f"  DR: {with_span(self.paper_disclosure_risk)}\n"
            f"  IL: {share(self.paper_wrong_links)} as wrong links, "
            f"{share(self.filter_false_positive_rate)} as filter collisions\n\n"
        ) + textwrap.fill(self.costs, 100)

    def as_page(self, *, internal: bool = False) -> str:
        """The report. Only an `internal` one holds any document, word or label."""
        shares, ranks = self.words_read.shares, np.linspace(0, 1, 101)
        read = plot.line_plot(
            "How much of each document was read",
            [plot.Series("", ranks, np.quantile(shares, 1 - ranks))],
            Axis("Documents, from the most read", percent=True, limits=(0, 1)),
            Axis("Share of its words", percent=True, limits=(0, 1)),
            f"Frequency analysis placed {counted(len(self.words_read.words), 'word')} rightly.",
        )
        membership = roc_plot(
            "Telling whether a document was released",
            {"Key holder": (self.matches.inside, self.matches.outside)},
            "The nearer the curve is to the top left corner, the more is disclosed.",
        )
        template = Path(__file__).with_name("report.html")
        return render(template, audit=self, internal=internal, plots=[read, membership])
