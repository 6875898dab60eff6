"""Label new documents, as CSV."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sottovoce.client.commands.reading_options import (
    add_reading_arguments,
    prepare_reading,
    reading_options,
)
from sottovoce.client.commands.using.model_options import (
    add_model_arguments,
    chosen_model,
    model_facts,
)
from sottovoce.common.cli.command import Outcome
from sottovoce.common.errors import SottovoceError
from sottovoce.common.limits import MAX_ROW_BYTES
from sottovoce.common.output.progress import advance, step
from sottovoce.common.output.streams import OUTPUT
from sottovoce.common.storage.files import replacing

_OTHER_FORMATS = (".gz", ".json", ".jsonl", ".parquet", ".tsv", ".xls", ".xlsx")


def add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("file", metavar="FILE", help="the documents; - reads standard input")
    parser.add_argument("--out", type=Path, metavar="CSV", help="write here, not to the terminal")
    parser.add_argument("--with-run", action="store_true", help="add the model's run as a column")
    add_reading_arguments(parser, labelled=False)


def _check_out(out: Path, source: Path) -> None:
    """Only earlier predictions may be replaced: never the input, other documents or a key."""
    from sottovoce.client.reading.keywords import added_among

    if out.resolve() == source.resolve():
        raise SottovoceError(f"--out would replace the input, {out}; choose another name")
    if out.suffix.lower() in _OTHER_FORMATS:
        raise SottovoceError(f"predictions are written as CSV; name {out} with .csv")
    if out.is_file():
        with out.open(encoding="utf-8", errors="replace") as file:
            names = file.readline(MAX_ROW_BYTES).strip().replace('"', "").split(",")
        if not out.stat().st_size or len(added_among(names)) >= 4:  # with two classes or more
            return
    if out.exists():
        raise SottovoceError(f"{out} exists and holds no predictions; choose another name")


def run(arguments: Namespace) -> Outcome:
    prepare_reading()
    import polars as pl

    from sottovoce.client.reading.table import write_csv
    from sottovoce.client.using.prediction import predict_batches

    out: Path | None = arguments.out
    if out is not None:
        _check_out(out, Path(arguments.file))
    classifier = chosen_model(arguments)
    labels = classifier.model.labels
    counts = Counter(dict.fromkeys(labels, 0))
    listed: list[dict[str, object]] = []

    def tables() -> Iterator[pl.DataFrame]:
        for table in predict_batches(classifier, arguments.file, reading_options(arguments)):
            added = table[:, -len(labels) - 2 :]
            counts.update(dict(added.to_series().drop_nulls().value_counts().rows()))
            if arguments.with_run and (out or not arguments.json):
                name = "run"
                while name in table.columns:
                    name = f"new_{name}"
                table = table.with_columns(pl.lit(classifier.model.run).alias(name))
            yield table
            if out or arguments.json or not OUTPUT.is_terminal():  # or rows and bar would mix
                advance(len(table))

    with step("Labelling documents", delay=1):
        if out is not None:
            with replacing(out, private=True) as file:
                write_csv(tables(), file)
        elif not arguments.json:
            write_csv(tables(), OUTPUT)
        else:
            for table in tables():
                listed += (
                    {
                        "prediction": label,
                        "confidence": top,
                        "probabilities": dict(zip(labels, rest, strict=True)),
                    }
                    for label, top, *rest in table[:, -len(labels) - 2 :].rows()
                )
    data = {"documents": counts.total(), "classes": counts, **model_facts(classifier)}
    if out is None:
        return Outcome({**data, "predictions": listed}, "")
    return Outcome({**data, "out": str(out)}, f"Labelled {counts.total():,} documents in {out}")
