"""Figures and risks as text, the same on a page and in a terminal."""

from collections.abc import Iterable

from sottovoce.auditor.intervals import Estimate
from sottovoce.auditor.risk import Risk


def share(value: float, percent: bool = True) -> str:
    """A fraction as a percentage, never rounded to none or all; or else to three decimals."""
    if not percent:
        return f"{value:.3f}"
    if value in (0, 1):
        return f"{value:.0%}"
    if 0 < value < 0.00001:
        return "<0.001%"
    if 0.9999 < value < 1:
        return ">99.99%"
    if 0 < value < 0.001:
        return f"{value:.3%}"
    return f"{value:.2%}" if 0 < value < 0.01 or value > 0.999 else f"{value:.1%}"


def span(estimate: Estimate, percent: bool = True) -> str:
    return f"{share(estimate.low, percent)} to {share(estimate.high, percent)}"


def with_span(estimate: Estimate, percent: bool = True) -> str:
    return f"{share(estimate.value, percent)} ({span(estimate, percent)})"


def contradictions(risks: Iterable[Risk]) -> list[str]:
    """A sentence for each test that is above its ceiling."""
    return [
        f"{risk.test} ({risk.measure}) reached {share(risk.measured.value, risk.percent)}, and at "
        f"least {share(risk.least, risk.percent)} allowing for luck, where ε allows "
        f"{share(risk.ceiling, risk.percent)}."
        for risk in risks
        if risk.above_ceiling
    ]


def risk_lines(risk: Risk) -> str:
    """A risk for the terminal."""
    chance, control, unprotected = (
        share(value, risk.percent)
        for value in (risk.chance, risk.control.value, risk.unprotected.value)
    )
    return (
        f"{risk.test}: {risk.verdict.value.lower()}\n"
        f"  {risk.measure}: {with_span(risk.measured, risk.percent)}\n"
        f"  chance {chance}, control {control}, with no protection {unprotected}"
    )
