"""One test of one observer, and what may be concluded from it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from enum import Enum, IntEnum

from sottovoce.auditor.intervals import Estimate

# Both are on the scale of `Risk.excess`.
SERIOUS_EXCESS = 0.10
WIDEST_MARGIN = 0.20
FEWEST_TRIALS = 30


class Verdict(Enum):
    """From worst to best. None says "safe": a test can only fail to find a leak."""

    SERIOUS = "Serious disclosure"
    SOME = "Some disclosure"
    TOO_FEW = "Too few documents to conclude"
    NO_POWER = "The test has no power"
    NONE_FOUND = "No disclosure found"

    @property
    def key(self) -> str:
        """Its name in JSON, and its tone on a page."""
        return self.name.lower()

    @property
    def conclusive(self) -> bool:
        return self not in (Verdict.TOO_FEW, Verdict.NO_POWER)

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    Verdict.SERIOUS: "The observer does far better than guessing.",
    Verdict.SOME: "The observer does measurably better than guessing.",
    Verdict.TOO_FEW: "A sizeable leak could have gone unseen, so this is no evidence of safety.",
    Verdict.NO_POWER: "It finds nothing even with no protection, so this is no evidence of safety.",
    Verdict.NONE_FOUND: "The observer does no better than guessing, though the same test succeeds "
    "against unprotected data.",
}


@dataclass(frozen=True, kw_only=True)
class Risk:
    """A measured success, with the three figures that give it a meaning."""

    name: str  # its key in JSON
    test: str  # what the observer tries, as a heading
    observer: str  # what the observer holds, as a sentence
    measure: str  # what the figure counts, such as "documents re-linked"
    measured: Estimate
    chance: float  # what blind guessing scores
    control: Estimate  # the same test where there is nothing to find
    unprotected: Estimate  # the same test with no protection, to show that it has power
    percent: bool = True  # False for a figure that is not a share, such as an AUC
    serious: float = SERIOUS_EXCESS  # the excess from which a disclosure is serious

    @property
    def excess(self) -> Estimate:
        """The measured success on a scale where guessing is 0 and always being right is 1."""
        found, room = self.measured, 1 - self.chance
        if room <= 0:
            return Estimate(0.0, 0.0, 1.0, found.trials)
        value, low, high = (
            max(figure - self.chance, 0.0) / room for figure in (found.value, found.low, found.high)
        )
        return Estimate(value, low, high, found.trials)

    @property
    def verdict(self) -> Verdict:
        baseline = max(self.chance, self.control.value)
        if self.measured.low > baseline:
            return Verdict.SERIOUS if self.excess.value >= self.serious else Verdict.SOME
        margin = self.measured.high - self.measured.value
        if self.measured.trials < FEWEST_TRIALS or margin >= WIDEST_MARGIN * (1 - self.chance):
            return Verdict.TOO_FEW
        return Verdict.NONE_FOUND if self.unprotected.low > baseline else Verdict.NO_POWER

    def as_json(self) -> dict[str, object]:
        fields = {name: value for name, value in asdict(self).items() if name != "percent"}
        return fields | {"excess": asdict(self.excess), "verdict": self.verdict.key}


def overall(risks: Iterable[Risk]) -> Verdict:
    """The worst verdict of any risk."""
    found = {risk.verdict for risk in risks}
    return next((verdict for verdict in Verdict if verdict in found), Verdict.TOO_FEW)


class Gate(IntEnum):
    """The exit statuses of `--max-risk`. 1 and 2 already mean an error and a wrong option."""

    PASSED = 0
    EXCEEDED = 3
    INCONCLUSIVE = 4


def gate(risks: Sequence[Risk], limit: float) -> Gate:
    """Pass only if every test shows, over its whole interval, an excess within `limit`."""
    if any(risk.excess.value > limit and risk.excess.low > 0 for risk in risks):
        return Gate.EXCEEDED
    if risks and all(risk.verdict.conclusive and risk.excess.high <= limit for risk in risks):
        return Gate.PASSED
    return Gate.INCONCLUSIVE
