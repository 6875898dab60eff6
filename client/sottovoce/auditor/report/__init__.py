"""Self-contained HTML pages: no script, no outside resource, and users' text always escaped.

A page is a template that extends `base.html` and may import `pieces.html`. Plots are made in
Python and passed in as values.
"""

from sottovoce.auditor.report.axes import Axis
from sottovoce.auditor.report.plots import (
    Series,
    bar_plot,
    histogram,
    interval_plot,
    line_plot,
    roc_plot,
)
from sottovoce.auditor.report.rendering import render

__all__ = [
    "Axis",
    "Series",
    "bar_plot",
    "histogram",
    "interval_plot",
    "line_plot",
    "render",
    "roc_plot",
]
