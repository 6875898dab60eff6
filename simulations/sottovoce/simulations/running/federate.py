"""Setting up owners and a coordinator in a folder, and running them on the local Grid."""

import re
from contextlib import nullcontext
from pathlib import Path

from flwr.clientapp import ClientApp

from sottovoce.client.keys.identity import Identity
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.owner import Owner
from sottovoce.client.privacy.policy import Policy
from sottovoce.client.privacy.session import Session
from sottovoce.client.sanitiser import Vectors
from sottovoce.client.transport.app import client_app
from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.spec import Spec
from sottovoce.common.results.model import Model
from sottovoce.common.results.result import Result
from sottovoce.common.settings.deadlines import NO_DEADLINES
from sottovoce.common.settings.federation import FEDERATION, Federation
from sottovoce.common.settings.plan import Plan
from sottovoce.common.storage.linked import LinkedFiles
from sottovoce.common.storage.simulation_layout import COORDINATOR, OWNERS
from sottovoce.server.storage.journal import Journal
from sottovoce.server.transport.app import Job, server_app
from sottovoce.simulations.running.grid import run_locally
from sottovoce.simulations.running.population import Population
from sottovoce.simulations.running.randomness import Randomness


def set_up(
    folder: Path,
    population: Population,
    vectors: Vectors,
    labels: tuple[str, ...],
    spec: Spec,
    plan: Plan,
    key: SharedKey,
    randomness: Randomness,
) -> list[Owner]:
    """Give each owner a site, with a policy that allows this plan and no more."""
    identities = [Identity(name, randomness.draw(f"identity {name}")) for name in population.owners]
    roster = tuple(identity.member() for identity in identities)
    federation = Federation(
        randomness.draw("federation")[:16].hex(), labels, spec, plan, roster, dealer=roster[0].name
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
    owners, linked = [], LinkedFiles()
    for number, (identity, share) in enumerate(
        zip(identities, population.owners.values(), strict=True), 1
    ):
        # A name can come from a file's cell, so only a plain form of it goes into a path.
        plain = re.sub(r"[^\w-]+", "_", identity.name)[:40]
        path = folder / OWNERS / f"{number:0{len(str(len(roster)))}}-{plain}"
        site = Site(path, durable=False, linked=linked)
        site.create(identity, policy)
        owners.append(
            Owner(
                site,
                federation,
                key,
                population.documents.take(share),
                vectors=vectors.take(share),
                noise_key=randomness.draw(f"noise {identity.name}"),
            )
        )
    return owners


def federate(folder: Path, owners: list[Owner], randomness: Randomness) -> tuple[Model, Result]:
    federation = owners[0].federation
    journal = journal_in(folder, randomness)
    journal.folder.mkdir(mode=0o700)
    FEDERATION.write(journal.folder / "federation.toml", federation, durable=False)
    outcomes: list[tuple[Model, Result]] = []
    job = Job(federation, journal, lambda *outcome: outcomes.append(outcome), NO_DEADLINES)
    sessions = [Session.of(owner) for owner in owners]
    try:
        run_locally(server_app(lambda _: job), _app_of(sessions), len(owners))
    finally:
        # The coordinator sees only a code, and a model that lacks an owner is not what was asked.
        for session in sessions:
            if session.trouble:
                raise SottovoceError(f"at {session.identity.name}, {session.trouble}") from None
    return outcomes[0]


def journal_in(folder: Path, randomness: Randomness) -> Journal:
    return Journal(folder / COORDINATOR, randomness.draw("run")[:16].hex(), durable=False)


def app_of(owners: list[Owner]) -> ClientApp:
    return _app_of([Session.of(owner) for owner in owners])


def _app_of(sessions: list[Session]) -> ClientApp:
    return client_app(lambda context: nullcontext(sessions[int(context.node_config["index"])]))
