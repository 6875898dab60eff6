"""Take part in a run, as an owner."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sottovoce.client.commands.site import join
from sottovoce.common.cli.command import Outcome, check_report
from sottovoce.common.errors import SottovoceError
from sottovoce.common.storage.files import write_file


def add_arguments(parser: ArgumentParser) -> None:
    join.add_arguments(parser)
    about = "with --dry-run: write a statement for approval, which the audit holds the run to"
    parser.add_argument("--report", type=Path, metavar="OUT.html", help=about)


def run(arguments: Namespace) -> Outcome:
    if arguments.report is None:
        return join.run(arguments)
    if not arguments.dry_run:
        raise SottovoceError("--report goes with --dry-run; after a run, use `sottovoce audit`")
    from sottovoce.auditor.run.statement import state

    check_report(arguments.report, "statement", "a statement")
    offer, (data, text, status) = join.dry_run(arguments)
    statement, page = state(offer)
    write_file(arguments.report, page.encode())
    text += f"\nWrote statement {statement.reference} to {arguments.report}."
    return Outcome({**data, "statement": statement.reference}, text, status)
