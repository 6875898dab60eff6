"""The study's page, with the paper's figures 2 to 5. It names owners, and quotes no document."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from markupsafe import Markup

from sottovoce.client.pages.axes import Axis
from sottovoce.client.pages.plots import Series, bar_plot, interval_plot, line_plot
from sottovoce.client.pages.rendering import render
from sottovoce.common.results.intervals import Estimate, bare, in_points, with_span
from sottovoce.simulations.studies.measurements import Measurement, mean_of, select
from sottovoce.simulations.studies.results import TABLE, TOLERANCE, Joining, Results
from sottovoce.simulations.studies.settings import CLASSIFIERS, VARIANTS, Settings
from sottovoce.simulations.studies.sweep import TREES

_ACCURACY = Axis("Accuracy", percent=True)


def study_page(study: Results) -> str:
    settings = study.settings
    rows = study.rows
    sweeps = [(facts, select(rows, corpus=facts.name)) for facts in study.corpora]
    everyone = select(rows, experiment="epsilon", owner=None)
    smallest = next(reversed(select(rows, experiment="owners", measure="gain")), None)
    return render(
        Path(__file__).with_name("study.html"),
        study=study,
        settings=settings,
        names=CLASSIFIERS,
        tolerance=TOLERANCE,
        trees=TREES,
        table=TABLE,
        headline=_headline(study.joining),
        gains=[_gain_plot(owner, study.joining) for owner in study.joining],
        usual_gain=everyone and mean_of(everyone, epsilon=study.usual_epsilon, measure="gain"),
        smallest=smallest,
        trade_off=_trade_off_table(everyone),
        sizes=[f"m = {size:,}" for size in settings.positions],
        preprocessing=[f"{name} = {value}" for name, value in settings.preprocessing.items()],
        federated=federated_plots(rows, settings) if study.joining else [],
        sweeps=[
            {
                "facts": facts,
                "plain": plain_plots(own),
                "sanitised": sanitised_plots(own, settings),
                "table": _sweep_table(own, settings.positions),
            }
            for facts, own in sweeps
        ],
    )


def _headline(owners: Sequence[Joining]) -> tuple[str, str]:
    """A tone, and the answer for all the owners in a line."""
    epsilons = [owner.epsilon for owner in owners if owner.epsilon and owner.verdict == "yes"]
    if epsilons:
        everyone = len(epsilons) == len(owners)
        who = f"all {len(owners)}" if everyone else f"{len(epsilons)} of {len(owners)}"
        tone = "none_found" if everyone else "some"
        return tone, f"Joining pays for {who} owners at ε = {max(epsilons):g}"
    if any(owner.verdict in ("risky", "only_exact") for owner in owners):
        return "some", "For these owners, joining pays only with little or no noise, if at all"
    if all(owner.verdict == "too_few" for owner in owners):
        return "too_few", "Too few documents to tell whether joining pays"
    if all(owner.verdict == "no" for owner in owners):
        return "some", "These owners do better alone"
    return "some", "Joining was not shown to pay at any ε tried"


def _gain_plot(owner: Joining, owners: Sequence[Joining]) -> Markup:
    """In points, on the same axis for every owner."""

    def scaled(one: Joining) -> dict[str, Estimate]:
        named = {f"ε = {epsilon:g}": gain for epsilon, gain in one.gains.items()}
        return {
            name: Estimate(round(100 * gain.value, 1), (100 * gain.low, 100 * gain.high))
            for name, gain in (named | {"No noise": one.exact_gain}).items()
        }

    ends = [0, *(e for one in owners for g in scaled(one).values() for e in (g.low, g.high))]
    axis = Axis("Points gained over training alone", limits=(min(ends) - 1, max(ends) + 1))
    title = f"{owner.owner}: {owner.answer[0].lower()}{owner.answer[1:]}"
    return interval_plot(title, scaled(owner), axis, owner.reason, reference=0)


def _trade_off_table(rows: Sequence[Measurement]) -> list[list[str]]:
    """For all the owners together: what each way of training gives, and what it risks."""
    names = {"exact": "Joining, no noise", "alone": "Each alone", "pooled": "Pooled plain text"}
    unaudited = {"alone": "nothing is sent", "pooled": "the text is handed over"}
    table = []
    for training in ("alone", "private", "exact", "pooled"):
        for row in select(rows, training=training, measure="accuracy"):
            own = select(rows, training=training, epsilon=row.epsilon)
            table.append(
                [
                    names.get(training) or f"Joining at ε = {row.epsilon:g}",
                    with_span(row.estimate),
                    bare(mean_of(own, measure="macro_f1")),
                    "" if training == "alone" else in_points(mean_of(own, measure="gain")),
                    unaudited.get(training)
                    or with_span(mean_of(own, measure="membership_auc"), percent=False),
                ]
            )
    return table


def _sweep_table(rows: Sequence[Measurement], sizes: Sequence[int]) -> list[list[str]]:
    """Means over k: a column for plain words, then one for each m."""
    lines: dict[str, dict[str, str]] = {
        f"{title}: accuracy": {"classifier": name, "measure": "accuracy"}
        for name, title in CLASSIFIERS.items()
        if select(rows, classifier=name)
    }
    lines["The paper's DR"] = {"measure": "paper_disclosure_risk"}
    lines["The same, on strangers' vectors"] = {"measure": "paper_disclosure_risk_control"}
    lines["Re-linked with no key"] = {"measure": "keyless_relink"}
    lines["IL, collisions"] = {"measure": "information_loss_collisions"}

    def cell(wanted: dict[str, str], size: int | None) -> str:
        chosen = select(rows, positions=size, **wanted)
        return bare(mean_of(chosen)) if chosen else ""

    return [
        [title, *(cell(wanted, size) for size in (None, *sizes))] for title, wanted in lines.items()
    ]


def plain_plots(rows: Sequence[Measurement]) -> list[Markup]:
    """Figure 2, for one corpus."""
    plain = select(rows, positions=None)
    accuracy, seconds = (
        {CLASSIFIERS[str(row.classifier)]: row.estimate for row in select(plain, measure=measure)}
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

    def line_only(series: Series, dashed: bool = False) -> Series:
        return replace(series, band=None, dashed=dashed)

    accuracy = by_classifier("accuracy")
    variants = [CLASSIFIERS[name] for name in VARIANTS]
    losses = [
        line_only(
            against_m(f"Collisions, k = {k}", hashes=k, measure="information_loss_collisions")
        )
        for k in settings.hashes
    ]
    risks = [
        replace(against_m("Re-linked with no key", measure="keyless_relink"), colour=1),
        replace(against_m("The paper's DR", measure="paper_disclosure_risk"), colour=0),
        line_only(against_m("Chance", measure="chance"), dashed=True),
    ]
    floor = mean_of(rows, measure="chance").value / 10
    return [
        line_plot(
            "a) Accuracy",
            [line_only(line, dashed=True) if line.name in variants else line for line in accuracy],
            across,
            _ACCURACY,
            "Lines are means over k, and bands run from the worst k to the best.",
        ),
        line_plot(
            "b) Information loss",
            [
                *losses,
                line_only(against_m("Wrong links", measure="information_loss_links"), dashed=True),
            ],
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
            [line_only(line, line.name in variants) for line in by_classifier("seconds")],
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
        chosen = [row.estimate for row in select(rows, training=training, measure=measure)]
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
            "Another owner holds the key and the model. The strongest may also hold every total.",
        ),
    ]


def _ticks(values: Sequence[float]) -> tuple[float, ...]:
    """The values tried, if there is room to name each."""
    return tuple(values) if len(values) <= 6 else ()
