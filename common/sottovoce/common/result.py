"""What a finished run reports, as a record and in words."""

from sottovoce.common.display import counted, printable, text_table
from sottovoce.common.formats import JsonFormat
from sottovoce.common.metrics import Quality
from sottovoce.common.plan import ModelKind
from sottovoce.common.records import Record

_WIDEST = 0.6  # an interval of accuracy beyond which a score says nothing


class Result(Record, frozen=True):
    """`validation` is Q1 and `test` is Q2; either is None if no documents were held out for it.

    `epsilon` is what the run spent, or None if it was exact. `bytes_sent` is the most that one
    owner sent in answer to requests. `dropped` names the owners who left before the end.
    """

    run: str
    model: ModelKind
    labels: tuple[str, ...]
    validation: Quality | None
    test: Quality | None
    epsilon: float | None
    delta: float | None
    rounds: int
    owners: int
    bytes_sent: int
    dropped: tuple[str, ...] = ()


RESULT = JsonFormat("result", Result)


def describe_result(result: Result) -> str:
    privacy = "exact run: no noise, so no guarantee"
    if result.epsilon is not None:
        privacy = f"ε = {result.epsilon:.2f} spent, at δ = {result.delta:g}"
    lines = [
        f"Model       {result.model}, from {counted(result.owners, 'owner')} "
        f"in {result.rounds} rounds",
        f"Privacy     {privacy}",
        f"Sent        {result.bytes_sent / 1e6:.2f} MB an owner",
    ]
    if result.dropped:
        lines.append(f"Dropped     {', '.join(result.dropped)}")
    for title, quality in (("Q1, validation", result.validation), ("Q2, test", result.test)):
        if quality is not None:
            lines += ["", describe_quality(quality, title)]
    return "\n".join(lines)


def describe_quality(quality: Quality, title: str) -> str:
    low, high = quality.intervals["accuracy"]
    size = counted(quality.documents, "document")
    if quality.noise:
        size = f"about {size}, counted with noise"
    if not quality.documents or high - low > _WIDEST:
        return f"{title}: too few to measure ({size})"
    rows = [["", "precision", "recall", "F1", *(f"as {printable(c)}" for c in quality.classes)]]
    for (label, one), counts in zip(quality.classes.items(), quality.confusion, strict=True):
        scores = (f"{score:.1%}" for score in (one.precision, one.recall, one.f1))
        rows.append([printable(label), *scores, *(f"{count:,}" for count in counts)])
    macro = (quality.macro_precision, quality.macro_recall, quality.macro_f1)
    rows.append(["macro", *(f"{score:.1%}" for score in macro)] + [""] * len(quality.classes))
    return (
        f"{title}: accuracy {quality.accuracy:.1%} (95% interval {low:.1%} to {high:.1%}; {size})\n"
        + text_table(rows)
    )
