"""What `forget` does to one run. Each step may be repeated, so a kill loses nothing else."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace

from sottovoce.client.privacy.accounts import Accounts, Forgotten
from sottovoce.client.privacy.documents import DOCUMENTS, Documents
from sottovoce.client.privacy.layout import Run
from sottovoce.client.privacy.ledger import RunCharges
from sottovoce.client.privacy.provenance import ERASURE, Erasure, now
from sottovoce.client.privacy.transcript import cut_to_opening
from sottovoce.client.site.comparison import COMPARISON
from sottovoce.common.errors import SottovoceError
from sottovoce.common.results.model import MODEL
from sottovoce.common.results.result import RESULT


def close_run(accounts: Accounts, folder: Run, *, with_model: bool = False) -> None:
    """End a run for good and drop what it sent, before any of its documents is touched.

    The site's keys unmask a reply, which then has only this owner's share of the noise. With the
    other documents, it would say more of an erased one than ε allows.
    """
    if accounts.participants(folder) is not None and not folder.participants.exists():
        raise SottovoceError(f"{folder.participants} cannot be written, so the run is not erased")
    earlier = ERASURE.read(folder.erasure) if folder.erasure.exists() else None
    if earlier is None or with_model > earlier.model:
        charges = accounts.ledger.runs.get(folder.path.name, RunCharges())
        ERASURE.write(folder.erasure, Erasure(now(), charges, with_model))
    if folder.transcript.exists():
        cut_to_opening(folder.transcript)
    if with_model and folder.result.exists():
        result = RESULT.read(folder.result)
        RESULT.write(folder.result, replace(result, validation=None, test=None))
    if with_model and folder.model.exists():
        MODEL.write(folder.model, MODEL.read(folder.model).blank())


def remove_documents(accounts: Accounts, path: Path, forgotten: Forgotten) -> None:
    documents = Documents.load(DOCUMENTS.read(path))
    if (gone := forgotten.among(accounts.names_of(documents))).any():
        DOCUMENTS.write(path, documents.take(np.flatnonzero(~gone)).stored())


def drop_measurements(folder: Run) -> None:
    """A personal model learnt from a whole file, and so even from documents that had retired."""
    folder.personal.unlink(missing_ok=True)
    if folder.comparison.exists():
        comparison = COMPARISON.read(folder.comparison)
        COMPARISON.write(folder.comparison, replace(comparison, shared=None, personal=None))
