"""The coordinator as a Flower ServerApp."""

from collections.abc import Callable
from dataclasses import dataclass

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp
from threadpoolctl import threadpool_limits

from sottovoce.common.accounting import epsilon_of
from sottovoce.common.errors import SottovoceError
from sottovoce.common.output.progress import log, step
from sottovoce.common.protocol import wire
from sottovoce.common.records import pack
from sottovoce.common.results.model import Model
from sottovoce.common.results.result import Result
from sottovoce.common.settings.deadlines import Deadlines
from sottovoce.common.settings.federation import Federation
from sottovoce.server.aggregation.owner_channel import OwnerChannel
from sottovoce.server.aggregation.secure_sum import SecureSum
from sottovoce.server.storage.folders import LEARNT, StoredRun
from sottovoce.server.storage.journal import Journal
from sottovoce.server.training import train
from sottovoce.server.training.held_out.calibration import calibrate
from sottovoce.server.training.held_out.evaluation import evaluate
from sottovoce.server.training.warm_start import Learnt, WarmStart

_BRIEF_SECONDS = 3.0  # for a message to owners who may be gone


@dataclass(frozen=True)
class Job:
    """One run to coordinate. `keep` is handed the outcome before the owners are.

    A `stored` run that already has its outcome only delivers it, to the owners who lack it.
    Those who dropped out are offered it briefly, unless `await_dropped` is set.
    """

    federation: Federation
    journal: Journal
    keep: Callable[[Model, Result], None]
    deadlines: Deadlines
    stored: StoredRun | None = None
    await_dropped: bool = False

    @classmethod
    def of(cls, run: StoredRun, deadlines: Deadlines, *, await_dropped: bool = False) -> "Job":
        return cls(run.federation(), run.journal, run.keep, deadlines, run, await_dropped)


def server_app(job_for: Callable[[Context], Job]) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        coordinate(grid, job_for(context))

    return app


def coordinate(grid: Grid, job: Job) -> None:
    job.federation.require_quorum()
    channel = OwnerChannel(grid, job.federation, job.deadlines, job.journal.run)
    try:
        # BLAS threads would spin between rounds, and make a replay depend on the number of cores.
        with threadpool_limits(1, "blas"), step("Training", delay=0):
            model, result = (job.stored and job.stored.outcome()) or _train(channel, job)
    except SottovoceError as error:
        _send_stop(channel, str(error))
        raise
    _deliver(channel, job, model, result)
    _send_stop(channel, "")


def _train(channel: OwnerChannel, job: Job) -> tuple[Model, Result]:
    federation, plan = job.federation, job.federation.plan
    earlier = _earlier(job)
    key = channel.greet(job.journal.cohort())
    if earlier and earlier.key != key:
        log.warning("Learning starts afresh: the owners no longer have the earlier runs' key")
        earlier = None
    start = WarmStart(earlier)

    ask = SecureSum(channel, federation, job.journal)
    calibrated = calibrate(ask, train(ask, federation, start), plan)
    validation = evaluate(ask, calibrated.deciding(), federation, "validation")
    test = evaluate(ask, calibrated.deciding(), federation, "test")

    epsilon = None if plan.exact else epsilon_of(max(ask.spent.values()), plan.delta)
    model = Model(
        run=job.journal.run,
        kind=plan.model,
        labels=federation.labels,
        spec=federation.spec,
        key=key,
        view=calibrated.fit.view,
        weights=calibrated.fit.weights,
        sharpness=calibrated.sharpness,
        epsilon=epsilon,
        favour=calibrated.favour,
        counts=tuple(calibrated.fit.counts.tolist()),
    )
    stayed = set(ask.cohort)
    result = Result(
        run=job.journal.run,
        model=plan.model,
        labels=federation.labels,
        validation=validation,
        test=test,
        epsilon=epsilon,
        delta=None if plan.exact else plan.delta,
        rounds=ask.rounds,
        owners=len(federation.roster),
        bytes_sent=ask.bytes_sent,
        dropped=tuple(m.name for index, m in enumerate(federation.roster) if index not in stayed),
        builds_on=start.runs,
    )
    if job.stored:
        LEARNT.write(job.stored.learnt, start.learnt(result.run, key))
    job.keep(model, result)
    return model, result


def _earlier(job: Job) -> Learnt | None:
    if not (parent := job.stored and job.stored.parent()):
        return None
    if not parent.learnt.exists():
        raise SottovoceError(
            f"this run builds on {parent.folder}, which is gone; put it back, or use "
            "`serve --new-run`"
        )
    log.info("Building on run %d", parent.number)
    return LEARNT.read(parent.learnt)


def _deliver(channel: OwnerChannel, job: Job, model: Model, result: Result) -> None:
    fields = {"model": pack(model), "result": pack(result)}
    roster = job.federation.roster
    lacking = set(job.stored.undelivered() if job.stored else range(len(roster)))
    gone = {i for i in lacking if roster[i].name in result.dropped and not job.await_dropped}
    for indices, patience in ((lacking - gone, job.deadlines.round), (gone, _BRIEF_SECONDS)):
        messages = dict.fromkeys(sorted(indices), fields)
        for index, _ in channel.exchange(wire.FINISH, messages, patience=patience, optional=True):
            if job.stored:
                job.stored.note_delivery(index)


def _send_stop(channel: OwnerChannel, reason: str) -> None:
    """Tell the owners that the run is over, and why if it failed, so that none waits in vain."""
    messages = {index: {"reason": reason.encode()} for index in channel.present()}
    list(channel.exchange(wire.STOP, messages, patience=_BRIEF_SECONDS, optional=True))
