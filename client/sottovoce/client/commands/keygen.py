"""Make a secret key for Bloom vectors."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sottovoce.common.cli.command import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("key", type=Path, metavar="KEY", help="the file to create")


def run(arguments: Namespace) -> Outcome:
    from sottovoce.client.keys.shared_key import keygen

    fingerprint = keygen(arguments.key).fingerprint
    return Outcome(
        {"key": str(arguments.key), "fingerprint": fingerprint},
        f"Wrote a key to {arguments.key}, with fingerprint {fingerprint}.\n"
        "Keep the file secret: whoever holds it can test vectors for any word.",
    )
