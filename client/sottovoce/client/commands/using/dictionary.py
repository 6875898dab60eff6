"""Export a trained dictionary, or name a word list."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sottovoce.common.cli.command import Outcome
from sottovoce.common.errors import SottovoceError
from sottovoce.common.output.streams import OUTPUT
from sottovoce.common.storage.files import replacing


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="RUN|LIST", help="a run to export, or a word list to name")
    add("--out", type=Path, metavar="CSV", help="write to this new file, not to the terminal")


def run(arguments: Namespace) -> Outcome:
    from sottovoce.client.reading.table import write_csv
    from sottovoce.client.reading.word_lists import read_word_list
    from sottovoce.client.using.dictionary import export_dictionary

    out: Path | None = arguments.out
    if not arguments.source.is_dir():
        if out is not None:
            raise SottovoceError(f"--out exports a run's folder, and {arguments.source} is not one")
        words = read_word_list(arguments.source)
        return Outcome(
            {"words": len(words.entries), "name": words.name},
            f"{len(words.entries):,} entries. The coordinator needs only the list's name:\n"
            f"  sottovoce init ... --model dictionary --word-list {words.name}",
        )

    # The likeliest file to be in the way is the list that the dictionary started from.
    if out is not None and out.exists():
        raise SottovoceError(f"{out} already exists; choose another name")
    table = export_dictionary(arguments.source)
    count = len(table) - 1
    if out is not None:
        with replacing(out, private=True) as file:
            write_csv([table], file)
        return Outcome({"words": count, "out": str(out)}, f"Wrote {count:,} words to {out}")
    if not arguments.json:
        write_csv([table], OUTPUT)
    return Outcome({"words": count, "entries": table.to_dicts()}, "")
