"""Download a sentence encoder, or take one from a folder."""

from argparse import ArgumentParser, Namespace

from msgspec import to_builtins

from sottovoce.common.cli.command import Outcome
from sottovoce.common.cli.spec_options import ENCODER_CHOICES
from sottovoce.common.encoder.local_copies import obtain_encoder as obtain_encoder
from sottovoce.common.encoder.pin import DEFAULTS, describe_encoder


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=ENCODER_CHOICES)


def run(arguments: Namespace) -> Outcome:
    pin = obtain_encoder(arguments.name)
    option = pin.name if pin.name in DEFAULTS else str(pin)
    return Outcome(
        {**to_builtins(pin), "init": option},
        f"Ready on this machine: {describe_encoder(pin)}, with {pin.width:,} columns.\n"
        f"Its digest is {pin.digest}\n"
        f"A coordinator pins it with `sottovoce init --encoder {option}`",
    )
