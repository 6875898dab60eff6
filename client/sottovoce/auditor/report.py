"""What the auditor adds to `sottovoce.client.pages`: its wording, its risks and ROC curves."""

from collections.abc import Iterable, Mapping, Sequence
from inspect import getmembers, isfunction
from pathlib import Path

from markupsafe import Markup
from numpy.typing import ArrayLike

from sottovoce.auditor import wording
from sottovoce.auditor.intervals import roc
from sottovoce.auditor.risk import Risk
from sottovoce.client.pages import rendering
from sottovoce.client.pages.axes import Axis
from sottovoce.client.pages.plots import Series, line_plot


def render(template: Path, /, **values: object) -> str:
    """Fill a template that has `risks_table` and all of wording.py as filters."""
    filters = [function for _, function in getmembers(wording, isfunction)]
    return rendering.render(template, risks_table, *filters, **values)


def risks_table(tests: Iterable[tuple[str, Risk]], heading: str) -> Markup:
    headings = [heading, "Finding", *wording.RESULTS]
    return Markup(render(Path(__file__).with_name("risks.html"), tests=tests, headings=headings))


def roc_plot(
    title: str,
    scores: Mapping[str, tuple[ArrayLike, ArrayLike]],
    note: str = "",
    *,
    log: bool = False,
    extra: Sequence[Series] = (),
) -> Markup:
    """A curve for each pair of members' and others' scores. `log` opens up the low corner."""
    limits = (0.001 if log else 0.0, 1.0)
    curves = [Series(name, *roc(*pair)) for name, pair in scores.items()]
    return line_plot(
        title,
        [*curves, *extra, Series("Chance", limits, limits, dashed=True)],
        Axis("False positives", log=log, percent=True, limits=limits),
        Axis("True positives", log=log, percent=True, limits=limits),
        note,
    )
