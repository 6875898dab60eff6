"""Download the paper's three corpora."""

import shlex
from argparse import ArgumentParser, Namespace

from sottovoce.common.cli.command import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("out", nargs="?", default="uci", metavar="DIR", help="where to put them (default: uci)")
    add(
        "--from",
        dest="source",
        metavar="COPY",
        help="use an archive downloaded by hand, its unpacked folder, or a mirror's address",
    )


def run(arguments: Namespace) -> Outcome:
    from sottovoce.simulations.fetching import CREDIT, fetch

    files = [str(path) for path in fetch(arguments.out, source=arguments.source)]
    return Outcome(
        {"files": files, "credit": CREDIT},
        f"The paper's three corpora are in {arguments.out}, and their SHA-256 digests are right.\n"
        f"Please cite them: {CREDIT}.\n\n"
        f"To repeat the paper:\n  sottovoce study {shlex.join(files)} --out study",
    )
