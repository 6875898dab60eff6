"""The coordinator as a Flower ServerApp."""

from collections.abc import Callable
from dataclasses import dataclass

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from sottovoce.common import wire
from sottovoce.common.accounting import epsilon_of
from sottovoce.common.federation import Federation
from sottovoce.common.model import Model
from sottovoce.common.progress import log
from sottovoce.common.records import pack
from sottovoce.common.result import Result
from sottovoce.server.journal import Journal
from sottovoce.server.link import Deadlines, Link
from sottovoce.server.secure_sum import SecureSum
from sottovoce.server.training import train
from sottovoce.server.training.evaluation import calibrate, evaluate


@dataclass(frozen=True)
class Job:
    """One run to coordinate. `keep` is handed the outcome before the owners are."""

    federation: Federation
    journal: Journal
    keep: Callable[[Model, Result], None]
    deadlines: Deadlines


def server_app(job_for: Callable[[Context], Job]) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        coordinate(grid, job_for(context))

    return app


def coordinate(grid: Grid, job: Job) -> None:
    federation, plan = job.federation, job.federation.plan
    federation.require_quorum()
    link = Link(grid, federation, job.deadlines)
    key = link.greet()

    ask = SecureSum(link, federation, job.journal)
    fit = train(ask, federation)
    sharpness = calibrate(ask, fit, plan)
    validation = evaluate(ask, fit, federation, "validation")
    test = evaluate(ask, fit, federation, "test")

    epsilon = None if plan.exact else epsilon_of(max(ask.spent.values()), plan.delta)
    model = Model(
        run=job.journal.run,
        kind=plan.model,
        labels=federation.labels,
        spec=federation.spec,
        key=key,
        view=fit.view,
        weights=fit.weights,
        sharpness=sharpness,
        epsilon=epsilon,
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
        dropped=tuple(m.name for place, m in enumerate(federation.roster) if place not in stayed),
    )
    job.keep(model, result)

    fields = {"model": pack(model), "result": pack(result)}
    delivered = {place for place, _ in link.exchange(wire.FINISH, dict.fromkeys(stayed, fields))}
    if stayed - delivered:
        log.warning("The model did not reach %s", link.names(sorted(stayed - delivered)))
