"""Which earlier run a new one builds on."""

from collections.abc import Sequence

from sottovoce.common.errors import SottovoceError
from sottovoce.common.output.progress import log
from sottovoce.common.results.result import Result
from sottovoce.common.settings.changes import afresh_reason
from sottovoce.common.settings.federation import Federation
from sottovoce.server.storage.folders import StoredRun


def latest_sound(runs: Sequence[StoredRun], federation: Federation) -> StoredRun | None:
    """The last run that can be built on or, if that one is spoilt, the run that it built on."""
    finished = [run for run in reversed(runs) if run.finished]
    for run in finished:
        if not _obstacle(run, federation):
            return run.parent() if warn_if_spoilt(run) else run
    if finished:
        log.warning("Learning starts afresh: %s", _obstacle(finished[0], federation))
    return None


def named(runs: Sequence[StoredRun], name: str, federation: Federation) -> StoredRun:
    """The run with this number, or else the one whose id starts so."""
    found = [run for run in runs if name.lstrip("0") == str(run.number)] or [
        run for run in runs if len(name) >= 6 and name in (run.folder.name, run.id[: len(name)])
    ]
    if len(found) != 1:
        raise SottovoceError(
            f"cannot build on {name!r}: give the number or the id of one of the folders in runs/"
        )
    if obstacle := _obstacle(found[0], federation):
        raise SottovoceError(f"cannot build on {name!r}: {obstacle}")
    return found[0]


def warn_if_spoilt(run: StoredRun) -> bool:
    """Whether a run scored clearly lower than the one that it built on, as with swapped labels."""
    parent = run.parent()
    if parent is None or not parent.finished:
        return False
    spoilt = _accuracy(run.result())[1] < _accuracy(parent.result())[0]
    if spoilt:
        log.warning(
            "Run %d scored clearly lower than run %d, so later runs do not build on it. Have the "
            "owners check their labels; if all is well, use `serve --build-on %d`",
            *(run.number, parent.number, run.number),
        )
    return spoilt


def _accuracy(result: Result) -> tuple[float, float]:
    """Its 95% interval on held-out documents."""
    quality = result.validation or result.test
    return (quality and quality.intervals["accuracy"]) or (0.0, 1.0)


def _obstacle(run: StoredRun, federation: Federation) -> str | None:
    if not (run.finished and run.learnt.exists()):
        return f"run {run.number} did not finish, or was made by release 0.1"
    reason = afresh_reason(run.federation(), federation)
    return reason and f"run {run.number} had {reason}"
