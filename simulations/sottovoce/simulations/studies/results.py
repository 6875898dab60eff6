"""A finished study, as a table, JSON and text."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from sottovoce.auditor.wording import json_of
from sottovoce.common.output.display import text_table
from sottovoce.common.results.intervals import Estimate, bare, in_points
from sottovoce.simulations.studies.answers import (
    Choice,
    Joining,
    choice_for,
    joining_for,
)
from sottovoce.simulations.studies.measurements import Measurement, mean_of, select, table_of
from sottovoce.simulations.studies.settings import CLASSIFIERS, Settings

TABLE = "study.csv"
PAGE = "study.html"


@dataclass(frozen=True)
class CorpusFacts:
    """Of a corpus's `documents`, the sweep `used` some, and its costly classifiers a `sample`."""

    name: str
    documents: int
    used: int
    sample: int
    terms: int


@dataclass(frozen=True)
class Results:
    """`notes` say what was sampled or left out."""

    settings: Settings
    labels: tuple[str, ...]
    corpora: tuple[CorpusFacts, ...]
    rows: tuple[Measurement, ...]
    notes: tuple[str, ...]

    @property
    def table(self) -> pl.DataFrame:
        return table_of(self.rows)

    @cached_property
    def choices(self) -> list[Choice]:
        classic = self.settings.spec.scheme == "classic"
        return [choice_for(self.rows, one.name, hashes_matter=classic) for one in self.corpora]

    @cached_property
    def joining(self) -> list[Joining]:
        alone = select(self.rows, training="alone", measure="accuracy")
        return [joining_for(self.rows, row.owner) for row in alone if row.owner is not None]

    def as_json(self) -> dict[str, object]:
        found = {
            "corpora": self.corpora,
            "choices": self.choices,
            "joining": [vars(owner) | {"answer": owner.answer} for owner in self.joining],
            "notes": self.notes,
            "rows": self.rows,
        }
        return {name: json_of(value) for name, value in found.items()}

    def as_text(self) -> str:
        parts = []
        if self.choices:
            heads = ["", "classifier", "m", "accuracy", "change", "paper's DR", "re-linked, no key"]
            table = text_table([heads, *map(_choice_cells, self.choices)])
            parts.append(
                f"The paper's vectors (the change from plain words is in points)\n{table}\n"
                "This m is for those vectors only. In a federation, leave --positions alone."
            )
        if self.joining:
            epsilon = self.usual_epsilon
            rows = [
                [
                    one.owner,
                    bare(one.alone),
                    bare(self.shared_accuracy(one.owner)),
                    in_points(one.gains[epsilon]),
                    one.answer,
                ]
                for one in self.joining
            ]
            heads = ["", "alone", "shared", "personal model's gain", "answer"]
            title = f"Is joining worth it? (at ε = {epsilon:g}, with 95% intervals)"
            parts.append(f"{title}\n{text_table([heads, *rows])}")
        return "\n\n".join([*parts, *self.notes])

    def shared_accuracy(self, owner: str) -> Estimate:
        """The shared model's on one owner's documents, at the usual ε."""
        rows = select(self.rows, owner=owner, epsilon=self.usual_epsilon)
        return mean_of(rows, measure="shared_accuracy")

    @property
    def usual_epsilon(self) -> float:
        """The plan's ε, or the nearest that was tried."""
        return min(self.settings.epsilons, key=lambda one: abs(one - self.settings.plan.epsilon))


def _choice_cells(choice: Choice) -> list[str]:
    return [
        choice.corpus,
        CLASSIFIERS[choice.classifier],
        choice.size if choice.hashes is None else f"{choice.size}, k = {choice.hashes}",
        bare(choice.accuracy),
        in_points(choice.change),
        bare(choice.paper_disclosure_risk),
        bare(choice.keyless_relink),
    ]
