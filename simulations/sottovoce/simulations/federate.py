"""Setting up owners and a coordinator in a folder, and running them on the local Grid."""

import re
from pathlib import Path

from flwr.clientapp import ClientApp

from sottovoce.client.app import client_app
from sottovoce.client.deployment.seat import Seat
from sottovoce.client.identity import Identity
from sottovoce.client.key import SharedKey
from sottovoce.client.owner import Owner
from sottovoce.client.policy import Policy
from sottovoce.client.sanitiser import Vectors
from sottovoce.client.site import Site
from sottovoce.common.deadlines import NO_DEADLINES
from sottovoce.common.errors import SottovoceError
from sottovoce.common.federation import FEDERATION, Federation
from sottovoce.common.model import Model
from sottovoce.common.plan import Plan
from sottovoce.common.result import Result
from sottovoce.common.simulation_layout import COORDINATOR, OWNERS
from sottovoce.common.spec import Spec
from sottovoce.server.app import Job, server_app
from sottovoce.server.journal import Journal
from sottovoce.simulations.chance import Chance
from sottovoce.simulations.grid import run_locally
from sottovoce.simulations.population import Population


def set_up(
    folder: Path,
    population: Population,
    vectors: Vectors,
    labels: tuple[str, ...],
    spec: Spec,
    plan: Plan,
    key: SharedKey,
    chance: Chance,
) -> list[Owner]:
    """Give each owner a site, with a policy that allows this plan and no more."""
    identities = [Identity(name, chance.draw(f"identity {name}")) for name in population.owners]
    roster = tuple(identity.member() for identity in identities)
    federation = Federation(
        chance.draw("federation")[:16].hex(), labels, spec, plan, roster, dealer=roster[0].name
    )
    federation.require_quorum()
    policy = Policy(
        epsilon_per_run=plan.epsilon,
        epsilon_total=plan.epsilon,
        delta=plan.delta,
        unit=plan.unit,
        colluders=plan.colluders,
        smallest_cohort=federation.smallest_cohort,
        allow_exact=plan.exact,
    )
    owners = []
    for number, (identity, share) in enumerate(
        zip(identities, population.owners.values(), strict=True), 1
    ):
        # A name can come from a file's cell, so only a plain form of it goes into a path.
        plain = re.sub(r"[^\w-]+", "_", identity.name)[:40]
        site = Site(folder / OWNERS / f"{number:0{len(str(len(roster)))}}-{plain}", durable=False)
        site.create(identity, policy)
        owners.append(
            Owner(
                site,
                federation,
                key,
                population.documents.take(share),
                vectors=vectors.take(share),
                noise_key=chance.draw(f"noise {identity.name}"),
            )
        )
    return owners


def federate(folder: Path, owners: list[Owner], chance: Chance) -> tuple[Model, Result]:
    federation = owners[0].federation
    journal = journal_in(folder, chance)
    journal.folder.mkdir(mode=0o700)
    FEDERATION.write(journal.folder / "federation.toml", federation, durable=False)
    outcomes: list[tuple[Model, Result]] = []
    job = Job(federation, journal, lambda *outcome: outcomes.append(outcome), NO_DEADLINES)
    seats = [Seat.of(owner) for owner in owners]
    try:
        run_locally(server_app(lambda _: job), _app_of(seats), len(owners))
    finally:
        # The coordinator sees only a code, and a model that lacks an owner is not what was asked.
        for seat in seats:
            if seat.trouble:
                raise SottovoceError(f"at {seat.identity.name}, {seat.trouble}") from None
    return outcomes[0]


def journal_in(folder: Path, chance: Chance) -> Journal:
    return Journal(folder / COORDINATOR, chance.draw("run")[:16].hex(), durable=False)


def app_of(owners: list[Owner]) -> ClientApp:
    return _app_of([Seat.of(owner) for owner in owners])


def _app_of(seats: list[Seat]) -> ClientApp:
    return client_app(lambda context: seats[int(context.node_config["place"])])
