"""The study's plots: the paper's figures 2 to 5, and the federated trade-off."""

from collections.abc import Sequence
from dataclasses import replace

from markupsafe import Markup

from sottovoce.client.pages.axes import Axis
from sottovoce.client.pages.plots import Series, bar_plot, interval_plot, line_plot
from sottovoce.simulations.studies.measurements import Measurement, mean_of, select
from sottovoce.simulations.studies.settings import CLASSIFIERS, VARIANTS, Settings

_ACCURACY = Axis("Accuracy", percent=True)


def plain_plots(rows: Sequence[Measurement]) -> list[Markup]:
    """Figure 2, for one corpus."""
    plain = select(rows, positions=None)
    accuracy, seconds = (
        {CLASSIFIERS[str(row.classifier)]: mean_of([row]) for row in select(plain, measure=measure)}
        for measure in ("accuracy", "seconds")
    )
    times = {name: float(f"{1000 * found.value:.2g}") for name, found in seconds.items()}
    return [
        interval_plot("Accuracy on plain words", accuracy, Axis(percent=True)),
        bar_plot("Time on plain words", times, Axis("Processor milliseconds a fold")),
    ]


def sanitised_plots(rows: Sequence[Measurement], settings: Settings) -> list[Markup]:
    """Figure 3, 4 or 5, for one corpus."""
    across = Axis("Positions, m", log=True, ticks=_ticks(settings.positions))

    def against_m(name: str, **wanted: object) -> Series:
        """The mean over k, in a band from the lowest to the highest."""
        values = [
            [row.value for row in select(rows, positions=size, **wanted)]
            for size in settings.positions
        ]
        means = [sum(some) / len(some) for some in values]
        band = [min(some) for some in values], [max(some) for some in values]
        return Series(name, settings.positions, means, band)

    def by_classifier(measure: str) -> list[Series]:
        return [
            replace(against_m(title, classifier=name, measure=measure), colour=colour)
            for colour, (name, title) in enumerate(CLASSIFIERS.items())
            if select(rows, classifier=name)
        ]

    def bare(series: Series, dashed: bool = False) -> Series:
        return replace(series, band=None, dashed=dashed)

    accuracy = by_classifier("accuracy")
    variants = [CLASSIFIERS[name] for name in VARIANTS]
    losses = [
        bare(against_m(f"Collisions, k = {k}", hashes=k, measure="information_loss_collisions"))
        for k in settings.hashes
    ]
    risks = [
        replace(against_m("Re-linked with no key", measure="keyless_relink"), colour=1),
        replace(against_m("The paper's DR", measure="paper_disclosure_risk"), colour=0),
        bare(against_m("Chance", measure="chance"), dashed=True),
    ]
    floor = mean_of(rows, measure="chance").value / 10
    return [
        line_plot(
            "a) Accuracy",
            [bare(line, dashed=True) if line.name in variants else line for line in accuracy],
            across,
            _ACCURACY,
            "Lines are means over k, and bands run from the worst k to the best.",
        ),
        line_plot(
            "b) Information loss",
            [*losses, bare(against_m("Wrong links", measure="information_loss_links"), True)],
            across,
            Axis("FP / (FP + TN)", percent=True, limits=(0, 1)),
            "The paper's IL has two readings: new terms that the filter seems to hold already, "
            "and links made wrongly.",
        ),
        line_plot(
            "c) Disclosure risk",
            risks,
            across,
            Axis("Documents re-linked", log=True, percent=True, limits=(floor, 1)),
            "Both observers hold the originals. The paper's compares unrelated columns, so it "
            "does no better than chance. The scale is logarithmic.",
        ),
        line_plot(
            "d) Time",
            [bare(line, line.name in variants) for line in by_classifier("seconds")],
            across,
            Axis("Processor seconds a fold", log=True),
            "Training and predicting, on sparse vectors except for Gaussian Naive Bayes.",
        ),
    ]


def federated_plots(rows: Sequence[Measurement], settings: Settings) -> list[Markup]:
    """Accuracy and risk against ε, and against the number of owners."""
    own = select(rows, experiment="epsilon", owner=None)
    note = "Alone, each owner scores its own documents with its own model."
    plots = _trade_off(own, own, "epsilon", "ε", note)
    if dealt := select(rows, experiment="owners"):
        note = f"The same documents, dealt out evenly, at ε = {settings.plan.epsilon:g}."
        plots += _trade_off(dealt, own, "owners", "the number of owners", note)
    return plots


def _trade_off(
    rows: Sequence[Measurement], own: Sequence[Measurement], field: str, title: str, note: str
) -> list[Markup]:
    places = [getattr(row, field) for row in select(rows, training="private", measure="accuracy")]
    across = Axis("ε" if field == "epsilon" else "Owners", log=True, ticks=_ticks(places))

    def curve(name: str, measure: str, training: str = "private", colour: int = 0) -> Series:
        chosen = [mean_of([row]) for row in select(rows, training=training, measure=measure)]
        band = [found.low for found in chosen], [found.high for found in chosen]
        return Series(name, places, [found.value for found in chosen], band, colour=colour)

    def level(name: str, value: float, colour: int | None) -> Series:
        ends = (places[0], places[-1]) if len(places) > 1 else (places[0] / 2, places[0] * 2)
        return Series(name, ends, (value, value), dashed=True, colour=colour)

    def fixed(name: str, training: str, measure: str, colour: int) -> Series:
        return level(name, mean_of(own, training=training, measure=measure).value, colour)

    accuracy = [
        curve("Personal models", "accuracy"),
        replace(curve("Shared model", "shared_accuracy", colour=3), band=None),
        fixed("Alone", "alone", "accuracy", 1)
        if field == "epsilon"
        else curve("Alone", "accuracy", "alone", 1),
        fixed("Personal, no noise", "exact", "accuracy", 2),
        fixed("Pooled plain text", "pooled", "accuracy", 7),
    ]
    risk = [
        curve("Strongest observer", "membership_auc"),
        curve("Another owner", "key_holder_auc", colour=3),
        replace(curve("Ceiling that ε sets", "auc_ceiling", colour=7), band=None, dashed=True),
        fixed("No noise", "exact", "membership_auc", 2),
        level("Chance", 0.5, None),
    ]
    return [
        line_plot(f"Accuracy against {title}", accuracy, across, _ACCURACY, note),
        line_plot(
            f"Measured risk against {title}",
            risk,
            across,
            Axis("Membership AUC", limits=(0.4, 1)),
            "Another owner holds the key and the model. The strongest may also hold every total, "
            "and know every other document.",
        ),
    ]


def _ticks(values: Sequence[float]) -> tuple[float, ...]:
    """The values tried, if there is room to name each."""
    return tuple(values) if len(values) <= 6 else ()
