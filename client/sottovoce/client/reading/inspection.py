"""A summary of how a source is read, for an owner to check before training."""

from dataclasses import dataclass

from sottovoce.client.reading import keywords
from sottovoce.client.reading.classes import stray_labels
from sottovoce.client.reading.corpus import Reading, Source, read_corpus
from sottovoce.client.reading.options import DEFAULTS, ReadOptions
from sottovoce.common.output import listed


@dataclass(frozen=True, kw_only=True)
class Inspection(Reading):
    documents: int
    classes: dict[str, int]
    skipped: int
    skipped_rows: tuple[int, ...]
    skipped_for: dict[str, tuple[int, ...]]
    stray_labels: tuple[str, ...]


def inspect(source: Source, options: ReadOptions = DEFAULTS) -> Inspection:
    """Read a source, and say what was found and chosen."""
    corpus = read_corpus(source, options)
    classes = corpus.classes
    return Inspection(
        documents=len(corpus),
        classes=classes,
        skipped=len(corpus.skipped),
        skipped_rows=corpus.skipped,
        skipped_for=corpus.skipped_for,
        stray_labels=tuple(stray_labels(classes)) if classes else (),
        **vars(corpus.reading),
    )


def describe_inspection(found: Inspection) -> str:
    skipped = "; ".join(
        f"{len(rows):,} {why} (row {listed(rows, 20)})" for why, rows in found.skipped_for.items()
    )
    facts = {
        "Format": found.format,
        "Encoding": found.encoding,
        "Text": repr(found.text_column),
        "Label": found.label_rule or repr(found.label_columns[0]),
        "Documents": f"{found.documents:,}",
        "Skipped": skipped or "0",
    }
    lines = [f"{fact:<11}{value}" for fact, value in facts.items() if value] + [""]
    for label, count in found.classes.items():
        shown = label if label.isprintable() else repr(label)
        remark = "  (rare: a mistake?)" if label in found.stray_labels else ""
        lines.append(f"{count:>9,} {count / found.documents:>6.1%}  {shown}{remark}")
    if len(found.classes) > 3 and all(map(keywords.is_figure, found.classes)):
        lines += ["", "Each number is a class. If they are ratings, --thresholds groups them."]
    return "\n".join(lines)
