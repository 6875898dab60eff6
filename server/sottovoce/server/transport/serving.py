"""Coordinating a run with real owners."""

from dataclasses import dataclass
from pathlib import Path

from flwr.app import Context, RecordDict

from sottovoce.common.errors import SottovoceError
from sottovoce.common.output import log
from sottovoce.common.protocol.wire import largest_message
from sottovoce.common.results.result import Result
from sottovoce.common.settings.address import parse_address
from sottovoce.common.settings.card import check_deployable, node_key_pem
from sottovoce.common.settings.deadlines import Deadlines, check_wait
from sottovoce.common.settings.federation import Federation
from sottovoce.common.storage.files import StrPath
from sottovoce.server.storage import lineage
from sottovoce.server.storage.folders import (
    CERTIFICATE_FILE,
    StoredRun,
    begin_run,
    open_folder,
    stored_runs,
    trim_old_runs,
)
from sottovoce.server.transport.app import Job, server_app


@dataclass(frozen=True)
class Served:
    """`folder` holds the run's totals and model. `undelivered` owners may not have the model."""

    result: Result
    folder: Path
    undelivered: tuple[str, ...]


def serve(
    folder: StrPath,
    *,
    listen: str | None = None,
    deadlines: Deadlines | None = None,
    new_run: bool = False,
    deliver: bool = False,
    build_on: str | None = None,
    afresh: bool = False,
) -> Served:
    """Coordinate one run: the one that was interrupted if there is one, or else a new one.

    `listen` is HOST:PORT, by default the federation's address. `new_run` abandons an interrupted
    run. `deliver` trains nothing, and hands the last model to the owners who missed it.

    A new run starts from what the last sound one learnt, if that had the same shared key, model
    and splits. `build_on` names another, by number or id, and `afresh` starts from nothing.
    """
    # Slow to import, and a stock SuperLink brings its own.
    from sottovoce.server.transport.fleet import fleet

    folder, deadlines = Path(folder), deadlines or Deadlines()
    check_wait(deadlines.join)
    check_wait(deadlines.round)
    with open_folder(folder) as federation:
        address = parse_address(listen or federation.address)
        run = choose_run(
            folder, federation, new_run=new_run, deliver=deliver, build_on=build_on, afresh=afresh
        )
        job = Job.of(run, deadlines, await_dropped=deliver)
        keys = [node_key_pem(member) for member in job.federation.roster]
        limit = largest_message(job.federation)
        with fleet(address, folder / CERTIFICATE_FILE, keys, reply_bytes=limit) as grid:
            log.info("Listening on %s", address)
            server_app(lambda _: job)(grid, Context(grid.run.run_id, 0, {}, RecordDict(), {}))
        return conclude(run)


def choose_run(
    folder: Path,
    federation: Federation,
    *,
    new_run: bool = False,
    deliver: bool = False,
    build_on: str | None = None,
    afresh: bool = False,
) -> StoredRun:
    if [afresh, deliver, build_on is not None].count(True) > 1:
        raise SottovoceError("give only one of --afresh, --build-on and --deliver")
    runs = stored_runs(folder)
    if deliver:
        for run in reversed(runs):
            if run.finished:
                return run
        raise SottovoceError(f"no run in {folder} has finished, so there is no model to deliver")
    check_deployable(federation)
    named = [] if build_on is None else [lineage.named(runs, build_on, federation)]
    chosen = afresh or bool(named)
    if runs and not (last := runs[-1]).closed and not new_run:
        if last.federation() != federation:
            log.info("The federation file has changed, so %s is not resumed", last.folder)
        elif not chosen or last.candidates() == named:
            log.info("Resuming the run in %s", last.folder)
            return last
        elif last.journal.cohort() is not None:
            raise SottovoceError(
                f"the interrupted run in {last.folder} began from another start; resume it "
                "without --afresh and --build-on, or abandon it with --new-run"
            )
    return begin_run(
        folder, federation, named if chosen else lineage.latest_candidates(runs, federation)
    )


def conclude(run: StoredRun) -> Served:
    run.close()
    if rival := lineage.rival_of(run, run.federation()):
        log.warning(
            "Run %d scored clearly lower than run %d: its documents were harder, or some labels "
            "are wrong. Have the owners check. The next run tries both models on the same "
            "documents, and goes back only if the earlier does better",
            *(run.number, rival.number),
        )
    trim_old_runs(run.folder.parents[1])
    return Served(run.result(), run.folder, tuple(run.undelivered().values()))
