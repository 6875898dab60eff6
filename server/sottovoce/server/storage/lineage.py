"""Which earlier run a new one builds on."""

import math
from collections.abc import Sequence

from sottovoce.common.errors import SottovoceError
from sottovoce.common.output import log
from sottovoce.common.results.result import Result
from sottovoce.common.settings.changes import afresh_reason
from sottovoce.common.settings.federation import Federation
from sottovoce.server.storage.folders import StoredRun


def latest_candidates(runs: Sequence[StoredRun], federation: Federation) -> list[StoredRun]:
    """The last run that can be built on and, if its score fell, the run that it built on."""
    finished = [run for run in reversed(runs) if run.finished]
    for run in finished:
        if not _obstacle(run, federation):
            rival = rival_of(run, federation)
            return [run] if rival is None else [run, rival]
    if finished:
        log.warning("Learning starts afresh: %s", _obstacle(finished[0], federation))
    return []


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


def rival_of(run: StoredRun, federation: Federation) -> StoredRun | None:
    """The run that this one built on, if this one scored clearly lower.

    The scores are of different documents, which may only have become harder. Nor could this run's
    documents settle it, since wrong labels would mislead the comparison too. The next run's can.
    """
    base = run.base()
    if base is None or _obstacle(base, federation):
        return None
    for terms in (run.federation(), base.federation()):
        if (terms.labels, terms.spec) != (federation.labels, federation.spec):
            return None  # the owners could not score its model
    (low, high), (base_low, base_high) = _accuracy(run.result()), _accuracy(base.result())
    # Twice the gap between the intervals' centres, against twice its margin of error.
    fell = base_low + base_high - low - high > math.hypot(high - low, base_high - base_low)
    return base if fell else None


def _accuracy(result: Result) -> tuple[float, float]:
    """Its 95% interval on held-out documents."""
    quality = result.validation or result.test
    return (quality and quality.intervals["accuracy"]) or (0.0, 1.0)


def _obstacle(run: StoredRun, federation: Federation) -> str | None:
    if not (run.finished and run.learnt.exists()):
        return f"run {run.number} did not finish, has been trimmed, or was made by release 0.1"
    reason = afresh_reason(run.federation(), federation)
    return reason and f"run {run.number} had {reason}"
