"""Checks on what a run left on disk, for the tests and the fault trials."""

import math
from pathlib import Path

import numpy as np

from sottovoce.client.keys.identity import IDENTITY
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.ledger import read_ledger
from sottovoce.client.privacy.transcript import read_transcript
from sottovoce.common.protocol.fixed_point import residue_type
from sottovoce.common.results.attempt import ATTEMPT
from sottovoce.server.stored_runs import stored_runs


def check_ledgers(home: Path, sites: list[Path]) -> int:
    """Show that the last run's owners recorded, and paid for, all that the coordinator received.

    Each total must be the sum of replies in the transcripts, and no request may have been
    answered twice. `sites` are in roster order. Returns the number of totals.
    """
    run = stored_runs(home)[-1]
    attempts = {
        attempt.request: attempt for attempt in map(ATTEMPT.read, run.folder.glob("round-*"))
    }
    replies = []
    for site in map(Site, sites):
        ledger = read_ledger(site.ledger, IDENTITY.read(site.identity))
        account = ledger.runs[run.journal.run]
        entries = list(read_transcript(site.run(run.journal.run).transcript)[2])
        assert len(entries) == len(account.charges) and entries[-1].head == account.head
        for entry, charge in zip(entries, account.charges, strict=True):
            assert math.isclose(charge.rho, attempts[entry.request_digest].rho)
        replies.append({entry.request_digest: entry.reply for entry in entries})
        assert len(replies[-1]) == len(entries)
    settled = [attempt for attempt in attempts.values() if attempt.total is not None]
    for attempt in settled:
        words = residue_type(attempt.width)
        sent = [np.frombuffer(replies[place][attempt.request], words) for place in attempt.cohort]
        assert np.sum(sent, axis=0, dtype=words).tobytes() == attempt.total
    return len(settled)
