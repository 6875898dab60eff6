"""A summary of how a source is read, for an owner to check before training."""

from dataclasses import dataclass

from sottovoce.client.reading import keywords
from sottovoce.client.reading.loading import read_corpus
from sottovoce.client.reading.options import DEFAULTS, ReadOptions
from sottovoce.client.reading.sources import Source
from sottovoce.client.tables.classes import stray_labels
from sottovoce.common.output.display import listed


@dataclass(frozen=True)
class Inspection:
    documents: int
    classes: dict[str, int]
    skipped: int
    skipped_rows: tuple[int, ...]
    stray_labels: tuple[str, ...]
    format: str
    encoding: str | None
    separator: str | None
    text_column: str
    label_columns: tuple[str, ...]
    """One, or a positivity and a negativity column."""
    label_rule: str | None


def inspect(source: Source, options: ReadOptions = DEFAULTS) -> Inspection:
    """Read a source, and say what was found and chosen."""
    corpus = read_corpus(source, options)
    classes = corpus.classes
    return Inspection(
        documents=len(corpus),
        classes=classes,
        skipped=len(corpus.skipped),
        skipped_rows=corpus.skipped,
        stray_labels=tuple(stray_labels(classes)) if classes else (),
        **vars(corpus.reading),
    )


def describe_inspection(found: Inspection) -> str:
    skipped = f"{found.skipped:,}"
    if found.skipped:
        skipped += f" (no text or no label in row {listed(found.skipped_rows, 20)})"
    facts = {
        "Format": found.format,
        "Encoding": found.encoding,
        "Text": repr(found.text_column),
        "Label": found.label_rule or repr(found.label_columns[0]),
        "Documents": f"{found.documents:,}",
        "Skipped": skipped,
    }
    lines = [f"{fact:<11}{value}" for fact, value in facts.items() if value] + [""]
    for label, count in found.classes.items():
        shown = label if label.isprintable() else repr(label)
        remark = "  (rare: a mistake?)" if label in found.stray_labels else ""
        lines.append(f"{count:>9,} {count / found.documents:>6.1%}  {shown}{remark}")
    if len(found.classes) > 3 and all(map(keywords.is_figure, found.classes)):
        lines += ["", "Each number is a class. If they are ratings, --thresholds groups them."]
    return "\n".join(lines)
