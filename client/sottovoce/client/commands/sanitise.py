"""Write documents as Bloom vectors, optionally randomised."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sottovoce.client.commands.reading_options import add_reading_arguments, reading_options
from sottovoce.client.release.defaults import release_spec
from sottovoce.common.cli.command import Outcome
from sottovoce.common.cli.spec_options import add_spec_arguments, spec_from
from sottovoce.common.errors import SottovoceError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="labelled documents")
    parser.add_argument("--key", type=Path, required=True, help="a key from `sottovoce keygen`")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="VECTORS", help="the .npz file to write"
    )
    parser.add_argument(
        "--epsilon",
        type=float,
        metavar="E",
        help="randomise each document and its label; smaller is more private. "
        "Without it, the vectors are as sensitive as the text",
    )
    parser.add_argument(
        "--labels",
        type=lambda text: text.split(","),
        metavar="A,B",
        help="every possible label (default: those in the file)",
    )
    add_spec_arguments(parser)
    add_reading_arguments(parser)


def run(arguments: Namespace) -> Outcome:
    from msgspec import to_builtins

    from sottovoce.client.release.sanitising import sanitise

    if arguments.lexicon:
        raise SottovoceError("a vectors file has no lexicon columns; leave out --lexicon")
    release = sanitise(
        arguments.file,
        key=arguments.key,
        out=arguments.out,
        spec=spec_from(arguments, release_spec(arguments.epsilon)),
        epsilon=arguments.epsilon,
        labels=arguments.labels,
        options=reading_options(arguments),
    )
    positions = release.header.spec.positions
    protection = (
        "They are as sensitive as the text: documents can be linked to them without the key."
        if release.epsilon is None
        else f"Each is randomised at ε = {release.epsilon:g}. "
        "Releasing the same documents again adds to that."
    )
    data = {
        "out": str(arguments.out),
        "documents": len(release),
        "positions": positions,
        "epsilon": release.epsilon,
        "bytes": arguments.out.stat().st_size,
    }
    return Outcome(
        data | to_builtins(release.header),
        f"Wrote {len(release):,} vectors of {positions:,} positions to {arguments.out}, "
        f"in random order, with their labels.\n{protection}\n"
        "Run `sottovoce audit` on the file before you share it.",
    )
