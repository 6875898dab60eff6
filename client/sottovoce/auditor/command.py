"""`sottovoce audit`: what a run disclosed, or what a vectors file would."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from sottovoce.client.commands.reading_options import add_reading_arguments, reading_options
from sottovoce.common.cli.command import Command, Outcome
from sottovoce.common.errors import SottovoceError
from sottovoce.common.output.progress import log
from sottovoce.common.storage.files import write_file

if TYPE_CHECKING:
    from sottovoce.auditor import RunAudit, VectorsAudit

_FALSE_GUARANTEE = 5  # an exit status, after those of `Gate`
_REPORT_TITLE = re.compile("<title>[^<]*[Aa]udit[^<]* · Sottovoce</title>".encode())


def _fraction(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError("give a fraction from 0 to 1, such as 0.05 for 5%")


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "target", type=Path, metavar="RUN|VECTORS", help="a run's folder, or a vectors file"
    )
    parser.add_argument("--report", type=Path, metavar="OUT.html", help="write a report")
    parser.add_argument(
        "--internal",
        action="store_true",
        help="quote the most exposed documents in the report, which must then not be handed over",
    )
    parser.add_argument(
        "--max-risk",
        type=_fraction,
        metavar="R",
        help="exit with status 3 if a risk exceeds R, where 0 is guessing and 1 is certainty, "
        "and with 4 if the audit cannot show that none does",
    )
    run = parser.add_argument_group("for a run")
    run.add_argument("--owner", metavar="NAME", help="one owner of a simulation (default: all)")
    run.add_argument(
        "--run",
        metavar="ID",
        help="one of a site's runs, by its first digits (default: the latest)",
    )
    vectors = parser.add_argument_group("for a vectors file")
    vectors.add_argument("--originals", type=Path, metavar="FILE", help="the file it was made from")
    vectors.add_argument("--key", type=Path, help="the key it was made with")
    vectors.add_argument(
        "--reference",
        type=Path,
        metavar="FILE",
        help="similar public text that an observer could count words in "
        "(default: half of the originals, tried against the other half's vectors)",
    )
    vectors.add_argument(
        "--candidates",
        type=int,
        metavar="N",
        help="how many of the originals the observer holds (default: all)",
    )
    add_reading_arguments(parser)


def _audit(arguments: Namespace) -> "RunAudit | VectorsAudit":
    arguments.target.stat()  # a missing path is reported as that, not as missing options
    if arguments.target.is_dir():
        if arguments.originals or arguments.key or arguments.reference or arguments.candidates:
            raise SottovoceError(
                f"{arguments.target} is a folder, and a run holds its own documents and key; "
                "--originals, --key, --reference and --candidates are for a vectors file"
            )
        from sottovoce.auditor.run.audit import audit_run

        return audit_run(arguments.target, owner=arguments.owner, run=arguments.run)
    if arguments.owner or arguments.run:
        raise SottovoceError(f"--owner and --run are for a run's folder, not {arguments.target}")
    if not (arguments.originals and arguments.key):
        raise SottovoceError("to audit a vectors file, give --originals FILE and --key KEY")
    from sottovoce.auditor.vectors.audit import audit_vectors

    return audit_vectors(
        arguments.target,
        originals=arguments.originals,
        key=arguments.key,
        reference=arguments.reference,
        candidates=arguments.candidates,
        options=reading_options(arguments),
    )


def _check_report(path: Path) -> None:
    """Fail before the work is done. Only an earlier audit's report may be replaced."""
    if not path.parent.is_dir():
        raise SottovoceError(f"cannot write {path}: {path.parent} is not a folder")
    if path.is_file():
        with path.open("rb") as file:
            if not (start := file.read(1024)) or _REPORT_TITLE.search(start):
                return
    if path.exists():
        raise SottovoceError(f"{path} exists and is not an audit's report; choose another name")


def _run(arguments: Namespace) -> Outcome:
    from sottovoce.auditor.risk import Gate, Guarantee, gate

    if arguments.report:
        _check_report(arguments.report)
    elif arguments.internal:
        raise SottovoceError("--internal adds to the report; give --report OUT.html too")
    audit = _audit(arguments)
    if arguments.report:
        page = audit.as_page(internal=arguments.internal)
        write_file(arguments.report, page.encode(), private=arguments.internal)
        log.info("Wrote %s", arguments.report)
    false = audit.guarantee in (Guarantee.FAILED, Guarantee.CONTRADICTED)
    limit = arguments.max_risk
    status = None if limit is None else gate(audit.risks, limit, audit.guarantee)
    if status is None or audit.guarantee is Guarantee.FAILED or (false and status != Gate.EXCEEDED):
        return Outcome(audit.as_json(), audit.as_text(), _FALSE_GUARANTEE * false)
    finding = {
        Gate.PASSED: "Passed: every risk is within",
        Gate.EXCEEDED: "Failed: a risk exceeds",
        Gate.INCONCLUSIVE: "Failed: the audit cannot show that every risk is within",
    }[status]
    return Outcome(
        audit.as_json() | {"max_risk": limit, "gate": status.name.lower()},
        f"{audit.as_text()}\n\n{finding} --max-risk {limit:g}.",
        status,
    )


command = Command("Measure what a run or a vectors file discloses", _add_arguments, _run)
