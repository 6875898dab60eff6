"""`sottovoce audit`: what a run disclosed, or what a vectors file would."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from sottovoce.client.commands.reading_options import add_reading_arguments, reading_options
from sottovoce.common.command import Command, Outcome
from sottovoce.common.errors import SottovoceError
from sottovoce.common.files import write_file
from sottovoce.common.progress import log

if TYPE_CHECKING:
    from sottovoce.auditor.risk import Risk

_BROKEN_RECORD = 5  # an exit status, after those of `Gate`


class Audit(Protocol):
    """What the command needs from either kind of audit."""

    @property
    def risks(self) -> Sequence["Risk"]: ...

    def as_json(self) -> dict[str, object]: ...

    def as_text(self) -> str: ...

    def as_page(self, *, internal: bool = False) -> str: ...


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


def _audit(arguments: Namespace) -> Audit:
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
    """Fail before the work is done. Only an earlier page may be replaced: never an input or key."""
    if not path.parent.is_dir():
        raise SottovoceError(f"cannot write {path}: {path.parent} is not a folder")
    if path.exists() and not (path.is_file() and path.suffix.lower() in (".html", ".htm")):
        raise SottovoceError(f"{path} exists and is not an HTML page; choose another name")


def _run(arguments: Namespace) -> Outcome:
    from sottovoce.auditor.risk import Gate, gate

    if arguments.report:
        _check_report(arguments.report)
    elif arguments.internal:
        raise SottovoceError("--internal adds to the report; give --report OUT.html too")
    audit = _audit(arguments)
    if arguments.report:
        page = audit.as_page(internal=arguments.internal)
        write_file(arguments.report, page.encode(), private=arguments.internal)
        log.info("Wrote %s", arguments.report)
    if audit.as_json().get("checks_passed") is False:
        return Outcome(audit.as_json(), audit.as_text(), _BROKEN_RECORD)
    if arguments.max_risk is None:
        return Outcome(audit.as_json(), audit.as_text())
    status = gate(audit.risks, arguments.max_risk)
    finding = {
        Gate.PASSED: "Passed: every risk is within",
        Gate.EXCEEDED: "Failed: a risk exceeds",
        Gate.INCONCLUSIVE: "Failed: the audit cannot show that every risk is within",
    }[status]
    return Outcome(
        audit.as_json() | {"max_risk": arguments.max_risk, "gate": status.name.lower()},
        f"{audit.as_text()}\n\n{finding} --max-risk {arguments.max_risk:g}.",
        status,
    )


command = Command("Measure what a run or a vectors file discloses", _add_arguments, _run)
