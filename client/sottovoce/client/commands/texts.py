"""The commands that an owner runs on its own texts, with no federation."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from msgspec import to_builtins

from sottovoce.client.commands.reading_options import add_reading_arguments, reading_options
from sottovoce.common.cli.command import Outcome, command
from sottovoce.common.cli.options import ENCODER_CHOICES, add_spec_arguments, spec_from
from sottovoce.common.encoder.local_copies import obtain_encoder as obtain_encoder
from sottovoce.common.encoder.pin import DEFAULTS, describe_encoder
from sottovoce.common.errors import SottovoceError


def _inspect_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file or folder of labelled documents, or -")
    add_reading_arguments(parser)


@command(_inspect_arguments)
def run_inspect(arguments: Namespace) -> Outcome:
    """Show how a file is read."""
    from sottovoce.client.reading.inspection import describe_inspection, inspect

    found = inspect(arguments.file, reading_options(arguments))
    return Outcome({**asdict(found), "text_column": found.text_column}, describe_inspection(found))


def _encoder_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=ENCODER_CHOICES)


@command(_encoder_arguments)
def run_encoder(arguments: Namespace) -> Outcome:
    """Download a sentence encoder, or take one from a folder."""
    pin = obtain_encoder(arguments.name)
    option = pin.name if pin.name in DEFAULTS else str(pin)
    return Outcome(
        {**to_builtins(pin), "init": option},
        f"Ready on this machine: {describe_encoder(pin)}, with {pin.width:,} columns.\n"
        f"Its digest is {pin.digest}\n"
        f"A coordinator pins it with `sottovoce init --encoder {option}`",
    )


def _keygen_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("key", type=Path, metavar="KEY", help="the file to create")


@command(_keygen_arguments)
def run_keygen(arguments: Namespace) -> Outcome:
    """Make a secret key for Bloom vectors."""
    from sottovoce.client.keys.shared_key import keygen

    fingerprint = keygen(arguments.key).fingerprint
    return Outcome(
        {"key": str(arguments.key), "fingerprint": fingerprint},
        f"Wrote a key to {arguments.key}, with fingerprint {fingerprint}.\n"
        "Keep the file secret: whoever holds it can test vectors for any word.",
    )


def _sanitise_arguments(parser: ArgumentParser) -> None:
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
    add_reading_arguments(parser)
    add_spec_arguments(parser)


@command(_sanitise_arguments)
def run_sanitise(arguments: Namespace) -> Outcome:
    """Write documents as Bloom vectors, optionally randomised."""
    from sottovoce.client.release.sanitising import release_spec, sanitise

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
