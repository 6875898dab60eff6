"""`audit_run`: check the records, rebuild what was seen, and try each observer's tests."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from sottovoce.auditor.run.attacks import observers
from sottovoce.auditor.run.attacks.attack_metrics import worst_case_auc
from sottovoce.auditor.run.attacks.candidates import (
    Candidates,
    Flags,
    candidates_of,
    exact_copies,
    single_words,
)
from sottovoce.auditor.run.attacks.keyless import keyless_document_attacks, keyless_word_attacks
from sottovoce.auditor.run.attacks.likelihood import likelihood_attacks
from sottovoce.auditor.run.attacks.model import model_attacks
from sottovoce.auditor.run.attacks.observers import Finding, finding_of
from sottovoce.auditor.run.checks.checklist import merged
from sottovoce.auditor.run.checks.owner_files import OwnerFiles, open_owner_files
from sottovoce.auditor.run.checks.replay import Replay, replay
from sottovoce.auditor.run.checks.totals import Round, Total, check_totals
from sottovoce.auditor.run.information import information_lost
from sottovoce.auditor.run.measured_epsilon import stored_epsilon
from sottovoce.auditor.run.owners import owner_findings
from sottovoce.auditor.run.report import run_page
from sottovoce.auditor.run.results import RunResults, strongest
from sottovoce.auditor.run.summary import run_text
from sottovoce.client.classifier import Classifier
from sottovoce.client.documents import Documents
from sottovoce.client.sanitiser import Vectors, vectorise
from sottovoce.client.snapshot import Snapshot
from sottovoce.common.errors import SottovoceError
from sottovoce.common.files import StrPath
from sottovoce.common.linear import Floats
from sottovoce.common.model import MODEL
from sottovoce.common.progress import log
from sottovoce.common.simulation_layout import COORDINATOR


class RunAudit(RunResults):
    """The results, which can also show themselves in a terminal or on a page."""

    as_text = run_text
    as_page = run_page


def audit_run(path: StrPath, *, owner: str | None = None, run: str | None = None) -> RunAudit:
    """Measure what a run's transcripts disclose, and check that they are what they should be.

    `path` is a simulation's folder, an owner's site, or one run's folder in a site. `owner` picks
    one owner of a simulation. `run` is a run's name, or its start; the default is the latest.
    """
    folder = Path(path)
    owner_files, checklists = open_owner_files(folder, owner=owner, run=run)
    key, federation = owner_files[0].key, owner_files[0].opening.federation
    model = _model(owner_files)

    documents = Documents(pl.concat(files.documents.table for files in owner_files))
    owner_indices = np.repeat(
        [one.owner_index for one in owner_files], [len(one.documents) for one in owner_files]
    )
    distinct, copy_of = exact_copies(documents, owner_indices)
    rounds: dict[bytes, Round] = {}
    log.info("Sanitising %s documents", f"{len(documents):,}")
    vectors = vectorise(documents.texts, key, federation.spec)
    documents = documents.take(distinct)
    # The work on readable words needs nothing from the messages, so it takes a second core. That
    # is a better use for it than BLAS's threads, which spin between our many short products.
    with threadpool_limits(1), ThreadPoolExecutor(1) as background:
        words = background.submit(single_words, documents, key, federation.spec)
        log.info("Checking every message")
        replays, member, shares = _replay_all(owner_files, vectors, rounds)
        vectors, shares = vectors.take(distinct), np.bincount(copy_of, shares).astype(float)
        candidates = candidates_of(
            documents,
            vectors,
            owner_indices[distinct],
            member[distinct],
            shares,
            words.result(),
            key,
        )
        information = background.submit(information_lost, words.result(), model, candidates)
        del words

        if (folder / COORDINATOR).is_dir():
            checklists.append(check_totals(list(rounds.values()), folder / COORDINATOR))
        # The evaluation rounds would give the held-out documents away, and they are the control.
        seed = key.derive("audit noise")
        totals = [one.total(seed) for one in rounds.values() if one.request.query.split == "train"]
        rounds.clear()
        log.info("Trying each observer's tests")
        rho = max(replayed.rho for replayed in replays)
        findings, worst_case = _findings(totals, model, candidates, owner_files[0], rho)

    name = owner_files[0].opening.run
    return RunAudit(
        run=name,
        federation=federation,
        key=key.fingerprint,
        finished=model is not None,
        checks=merged(checklists),
        findings=findings,
        worst_case_auc=worst_case,
        owners=owner_findings(owner_files, replays, candidates, strongest(findings).scores),
        information=information.result(),
        measured_epsilon=stored_epsilon([folder, owner_files[0].folder.path], name),
        candidates=candidates,
    )


def _model(owner_files: list[OwnerFiles]) -> Classifier | None:
    """The final model, unless the run stopped early or these owners dropped out."""
    for files in owner_files:
        if files.folder.model.exists():
            model, opening = MODEL.read(files.folder.model), files.opening
            if (model.run, model.spec) != (opening.run, opening.federation.spec):
                raise SottovoceError(f"{files.folder.model} is the model of another run")
            return Classifier(model, files.key)
    return None


def _replay_all(
    owner_files: list[OwnerFiles], vectors: Vectors, rounds: dict[bytes, Round]
) -> tuple[list[Replay], Flags, Floats]:
    """Each owner's replay; whether each document was trained on; and its share of a weight."""
    replays, member, start = [], np.zeros(len(vectors), bool), 0
    shares = np.ones(len(vectors))
    for files in owner_files:
        own = start + np.arange(len(files.documents))
        start += len(own)
        federation = files.opening.federation
        snapshot = Snapshot.of(
            files.documents,
            files.key,
            federation,
            vectors.take(own),
            merge_copies=files.opening.merges_copies,
        )
        member[own[snapshot.parts["train"].indices]] = True
        for part in snapshot.parts.values():
            shares[own[part.indices]] = part.shares
        replays.append(replay(files, snapshot, rounds))
    return replays, member, shares


def _findings(
    totals: list[Total],
    model: Classifier | None,
    candidates: Candidates,
    files: OwnerFiles,
    rho: float,
) -> tuple[tuple[Finding, ...], float]:
    """What each observer achieves, and the AUC of one who knew every other document too."""
    key, federation = files.key, files.opening.federation
    keyless = keyless_document_attacks(totals, candidates, key, federation)
    modelled, plain_model = model_attacks(model, candidates, len(federation.labels))
    snapshot = candidates.snapshot(key, federation, candidates.vectors)
    keyless |= keyless_word_attacks(totals, candidates, snapshot)
    seen = likelihood_attacks(totals, candidates, snapshot)
    views = [
        # With no protection there is no secret key either, so the coordinator knows the positions.
        (observers.COORDINATOR, keyless, seen.unprotected),
        (observers.KEY_HOLDER, modelled, plain_model),
        (observers.TOGETHER, seen.real | modelled | keyless, seen.unprotected | plain_model),
    ]
    return tuple(finding_of(*view, candidates, rho) for view in views), worst_case_auc(
        seen.exposure
    )
