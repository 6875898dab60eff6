"""The study's page. It names files, owners and labels, and quotes no document."""

from collections.abc import Sequence
from pathlib import Path

from markupsafe import Markup

from sottovoce.auditor.report import render
from sottovoce.client.pages.axes import Axis
from sottovoce.client.pages.plots import interval_plot
from sottovoce.common.output.display import share
from sottovoce.common.results.intervals import Estimate, in_points, with_span
from sottovoce.simulations.studies.answers import TOLERANCE, Joining
from sottovoce.simulations.studies.experiments.classifiers import TREES
from sottovoce.simulations.studies.measurements import Measurement, mean_of, select
from sottovoce.simulations.studies.report import plots
from sottovoce.simulations.studies.results import TABLE, Results
from sottovoce.simulations.studies.settings import CLASSIFIERS

# The audit report's tones, for their colours.
_TONES = {
    "yes": "none_found",
    "risky": "some",
    "only_exact": "some",
    "level": "some",
    "no": "serious",
    "one_class": "too_few",
    "too_few": "too_few",
}


def study_page(study: Results) -> str:
    settings, rows = study.settings, study.rows
    sweeps = [(facts, select(rows, corpus=facts.name)) for facts in study.corpora]
    everyone = select(rows, experiment="epsilon", owner=None)
    smallest = next(reversed(select(rows, experiment="owners", measure="gain")), None)
    return render(
        Path(__file__).with_name("study.html"),
        study=study,
        settings=settings,
        names=CLASSIFIERS,
        tones=_TONES,
        tolerance=TOLERANCE,
        trees=TREES,
        table=TABLE,
        headline=_headline(study.joining),
        gains=[_gain_plot(owner, study.joining) for owner in study.joining],
        usual_gain=everyone and mean_of(everyone, epsilon=study.usual_epsilon, measure="gain"),
        smallest=smallest,
        smallest_gain=smallest and mean_of([smallest]),
        trade_off=_trade_off(everyone),
        sizes=[f"m = {size:,}" for size in settings.positions],
        preprocessing=[f"{name} = {value}" for name, value in settings.preprocessing.items()],
        federated=plots.federated_plots(rows, settings) if study.joining else [],
        sweeps=[
            {
                "facts": facts,
                "plain": plots.plain_plots(own),
                "sanitised": plots.sanitised_plots(own, settings),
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


def _trade_off(rows: Sequence[Measurement]) -> list[list[str]]:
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
                    with_span(mean_of([row])),
                    share(mean_of(own, measure="macro_f1").value),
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
        return share(mean_of(chosen).value) if chosen else ""

    return [
        [title, *(cell(wanted, size) for size in (None, *sizes))] for title, wanted in lines.items()
    ]
