"""`audit_run`: check the records, rebuild what was seen, and try each observer's tests."""

from pathlib import Path

import numpy as np

from sottovoce.auditor.run import observers
from sottovoce.auditor.run.candidates import Candidates, as_if_trained, candidates_of, pooled
from sottovoce.auditor.run.checks import merged
from sottovoce.auditor.run.keyless_clues import keyless_clues
from sottovoce.auditor.run.measured_epsilon import stored_epsilon
from sottovoce.auditor.run.model_clues import model_clues
from sottovoce.auditor.run.observers import Finding, finding_of
from sottovoce.auditor.run.owners import owner_findings
from sottovoce.auditor.run.records import OwnerRecord, open_records
from sottovoce.auditor.run.replay import Replay, replay
from sottovoce.auditor.run.results import RunAudit, strongest
from sottovoce.auditor.run.total_clues import total_clues
from sottovoce.auditor.run.totals import Round, Total, check_totals
from sottovoce.client.sanitiser import vectorise
from sottovoce.client.snapshot import Snapshot
from sottovoce.common.errors import SottovoceError
from sottovoce.common.files import StrPath
from sottovoce.common.model import MODEL, Model
from sottovoce.common.progress import log
from sottovoce.common.simulation_layout import COORDINATOR


def audit_run(path: StrPath, *, owner: str | None = None, run: str | None = None) -> RunAudit:
    """Measure what a run's transcripts disclose, and check that they are what they should be.

    `path` is a simulation's folder, an owner's site, or one run's folder in a site. `owner` picks
    one owner of a simulation. `run` is a run's name, or its start; the default is the latest.
    """
    folder = Path(path)
    records, checklists = open_records(folder, owner=owner, run=run)
    key, federation = records[0].key, records[0].opening.federation
    model = _model(records)

    rounds: dict[bytes, Round] = {}
    candidates, replays = _replay_all(records, rounds)
    if (folder / COORDINATOR).is_dir():
        checklists.append(check_totals(list(rounds.values()), folder / COORDINATOR))
    # The evaluation rounds would give the held-out documents away, and they are the control.
    seed = key.derive("audit noise")
    totals = [one.total(seed) for one in rounds.values() if one.request.query.split == "train"]
    del rounds

    findings = _findings(totals, model, candidates, records[0])
    return RunAudit(
        run=records[0].opening.run,
        federation=federation,
        key=key.fingerprint,
        finished=model is not None,
        checks=merged(checklists),
        findings=findings,
        owners=owner_findings(records, replays, candidates, strongest(findings).scores),
        measured_epsilon=stored_epsilon([folder, records[0].folder.path], records[0].opening.run),
        candidates=candidates,
    )


def _model(records: list[OwnerRecord]) -> Model | None:
    """The final model, unless the run stopped early or these owners dropped out."""
    for record in records:
        if record.folder.model.exists():
            model, opening = MODEL.read(record.folder.model), record.opening
            if (model.run, model.spec) != (opening.run, opening.federation.spec):
                raise SottovoceError(f"{record.folder.model} is the model of another run")
            return model
    return None


def _replay_all(
    records: list[OwnerRecord], rounds: dict[bytes, Round]
) -> tuple[Candidates, list[Replay]]:
    key, federation = records[0].key, records[0].opening.federation
    documents = pooled(records)
    log.info("Sanitising %s documents", f"{len(documents):,}")
    vectors = vectorise(documents.texts, key, federation.spec)

    log.info("Checking every message")
    member, places = np.zeros(len(documents), bool), np.zeros(len(documents), np.int64)
    replays, start = [], 0
    for record in records:
        own = np.arange(start, start := start + len(record.documents))
        snapshot = Snapshot.of(record.documents, key, federation, vectors.take(own))
        member[own[snapshot.parts["train"].indices]] = True
        places[own] = record.place
        replays.append(replay(record, snapshot, rounds))
        del snapshot
    return candidates_of(documents, vectors, places, member, key, federation.spec), replays


def _findings(
    totals: list[Total], model: Model | None, candidates: Candidates, record: OwnerRecord
) -> tuple[Finding, ...]:
    log.info("Trying each observer's tests")
    key, federation = record.key, record.opening.federation
    keyless = keyless_clues(totals, candidates, key, federation)
    modelled, plain_model = model_clues(model, candidates, len(federation.labels))
    snapshot = as_if_trained(candidates.documents, key, federation, candidates.vectors)
    seen, plain = total_clues(totals, candidates, snapshot)
    views = [
        # With no protection there is no secret key either, so the coordinator knows the positions.
        (observers.COORDINATOR, keyless, plain.blind),
        (observers.KEY_HOLDER, modelled, plain_model),
        (observers.TOGETHER, seen.blind | modelled, plain.blind | plain_model),
        (observers.INFORMED, seen.informed, plain.informed),
    ]
    return tuple(finding_of(*view, candidates) for view in views)
