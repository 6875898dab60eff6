"""Measuring ε: plant canaries at real owners, and attack them as a hostile coordinator would.

Training drops rare words after the first rounds, so it would show canaries only part of the
budget. This coordinator spends all of it on them, in requests that lean hard on the owners' bound.
Each canary is one word at a position of its own, so its trial is independent of the others.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace
from scipy import sparse

from sottovoce.auditor.run.attacks.attack_metrics import Scores
from sottovoce.auditor.run.attacks.candidates import Cases, as_if_trained
from sottovoce.auditor.run.checks.owner_files import open_owner_files
from sottovoce.auditor.run.measured_epsilon import (
    MEASURED_EPSILON,
    MeasuredEpsilon,
    canary_path,
    measure_epsilon,
)
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.owner import Owner
from sottovoce.client.privacy.storage.documents import Documents
from sottovoce.client.privacy.storage.transcript import read_transcript
from sottovoce.client.sanitiser import Vectors
from sottovoce.common.accounting import epsilon_of
from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.spec import Spec
from sottovoce.common.limits import MAX_CANARIES
from sottovoce.common.output.progress import step
from sottovoce.common.protocol.fixed_point import from_residues, residue_type
from sottovoce.common.protocol.linear import Floats
from sottovoce.common.protocol.request import Query, Request
from sottovoce.common.protocol.view import View
from sottovoce.common.records import unpack
from sottovoce.common.settings.deadlines import NO_DEADLINES
from sottovoce.common.settings.plan import Plan
from sottovoce.common.storage.files import StrPath
from sottovoce.common.storage.simulation_layout import is_simulation
from sottovoce.server.aggregation.owner_channel import OwnerChannel
from sottovoce.server.aggregation.secure_sum import SecureSum
from sottovoce.simulations.running.federate import app_of, journal_in, set_up
from sottovoce.simulations.running.grid import local_grid
from sottovoce.simulations.running.population import Population, check_owner_count
from sottovoce.simulations.running.randomness import Randomness

_FEWEST_CANARIES = 100
_OVERSIZE = 8.0  # how much longer than the bound the requests make each canary's row


def canary(
    run: StrPath | None = None,
    *,
    plan: Plan | None = None,
    owners: int | None = None,
    canaries: int = 40_000,
    seed: int | None = None,
    save: bool = False,
) -> MeasuredEpsilon:
    """Bound from below the ε of `plan` with this many `owners`, or that of a `run`'s settings.

    No document of the run is used, and none of its budget. `save` keeps the result with the run,
    where `audit` will find it.
    """
    name, kept = "", None
    if run is not None:
        if plan is not None or owners is not None:
            raise SottovoceError("a run has its own settings; give either RUN or the settings")
        files = open_owner_files(Path(run), owner=None, run=None)[0][0]
        federation, name = files.opening.federation, files.opening.run
        plan, owners = federation.plan, len(federation.roster)
        kept = Path(run) if is_simulation(Path(run)) else files.folder.path
    elif save:
        raise SottovoceError("--save keeps the result with a run; name the run's folder")
    plan = replace(plan or Plan(), validation=0.0, test=0.0)
    owners = max(3, plan.fewest_owners) if owners is None else owners
    check_owner_count(owners)
    if not _FEWEST_CANARIES <= canaries <= MAX_CANARIES:
        raise SottovoceError(f"--canaries must be from {_FEWEST_CANARIES} to {MAX_CANARIES:,}")

    with tempfile.TemporaryDirectory(prefix="sottovoce-") as folder, step("Attacking canaries"):
        scores, rho = _attack(Path(folder), plan, owners, canaries, Randomness(seed))
    claimed = None if plan.exact else epsilon_of(rho, plan.delta)
    measured = measure_epsilon(scores, claimed=claimed, delta=plan.delta, owners=owners, run=name)
    if save and kept is not None:
        MEASURED_EPSILON.write(canary_path(kept), measured)
    return measured


def _attack(
    folder: Path, plan: Plan, owners: int, count: int, randomness: Randomness
) -> tuple[Scores, float]:
    """Score the canaries, and return the ρ that their owner's ledger was charged."""
    key = SharedKey(randomness.draw("key"))
    spec = Spec(positions=count, lexicon=False)
    documents, vectors = _canaries(count, plan)
    planted = randomness.generator("coins").random(count) < 0.5
    shares = {f"owner-{number}": np.arange(0) for number in range(owners)}
    population = Population(documents, shares | {"owner-0": np.flatnonzero(planted)})
    members = set_up(folder, population, vectors, ("no", "yes"), spec, plan, key, randomness)
    federation = members[0].federation

    scale, intercept = np.full(spec.positions, _OVERSIZE, np.float32), np.zeros(1, np.float32)
    view = View(spec.positions, intercept, scale=scale, normalise=False)
    gradient = Query("gradient", weights=np.zeros(view.width, np.float32))
    queries = [Query("sums"), gradient, Query("sums"), gradient]
    journal = journal_in(folder, randomness)
    with local_grid(app_of(members), owners) as grid:
        link = OwnerChannel(grid, federation, NO_DEADLINES, journal.run)
        link.greet()
        ask = SecureSum(link, federation, journal)
        totals = [
            ask(query, view, share=1 / (len(queries) - done)).values
            for done, query in enumerate(queries)
        ]
    for colluder in members[owners - plan.colluders :]:
        for total, noise in zip(totals, _own_noise(colluder, journal.run), strict=True):
            total -= noise

    snapshot, scores = as_if_trained(documents, key, federation, vectors), np.zeros(count)
    for query, total in zip(queries, totals, strict=True):
        parts = snapshot.contributions(query, view, exact=plan.exact)
        assert parts.rows is not None
        scores += (parts.rows.matrix @ total.reshape(view.width, -1) * parts.factors).sum(axis=1)
    cases = Cases(np.arange(count), planted, np.arange(count) % 2 == 0, np.ones(count, np.int64))
    return Scores(scores, cases), members[0].recorder.ledger.rho()


def _canaries(count: int, plan: Plan) -> tuple[Documents, Vectors]:
    """The vectors are set down directly, since hashing would make some canaries collide."""
    numbers = np.arange(count)
    texts = pl.Series(numbers).cast(pl.String)
    table = pl.DataFrame({"text": texts, "class": np.ones(count, np.int64), "row": numbers})
    matrix = sparse.eye_array(count, dtype=np.float32, format="csr")
    return (
        Documents(table.with_columns(author=texts) if plan.unit == "author" else table),
        Vectors(matrix, np.empty((count, 0), np.float32), numbers.astype(np.uint64)),
    )


def _own_noise(colluder: Owner, run: str) -> list[Floats]:
    """A colluder has no documents, so its noise is all that lies under its masks."""
    found = []
    for entry in read_transcript(colluder.site.run(run).transcript)[2]:
        request = unpack(entry.request, Request)
        words = np.frombuffer(entry.reply, residue_type(request.width)).copy()
        colluder.masks.remove(words, request.cohort, entry.request_digest)
        found.append(from_residues(words) * (request.query.clip / request.scale))
    return found
