"""Making an owner's site: anew, or as the successor of one that was restored from a backup."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path

from sottovoce.client.keys.identity import IDENTITY, Identity
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.ledger import Ledger, write_ledger
from sottovoce.client.privacy.policy import POLICY, Policy
from sottovoce.client.privacy.transcript import read_transcript
from sottovoce.client.site.rollback_guard import retiring, stamp
from sottovoce.common.accounting import rho_of
from sottovoce.common.errors import SottovoceError
from sottovoce.common.records import pack
from sottovoce.common.settings.card import CARD, Card
from sottovoce.common.storage.files import StrPath, new_folder, sync_folder, write_file

_NAME = re.compile(r"\w([\w .&'-]{0,48}[\w.])?")  # it also names the card's file


def enrol(
    folder: StrPath,
    *,
    name: str,
    policy: Policy | None = None,
    restore: StrPath | None = None,
    spent: Sequence[float] | None = None,
) -> Path:
    """Make a site with a new identity, and return the card to send to the coordinator.

    `restore` is a backup whose runs, policy and spent budget carry over. `spent` must then give
    the ε of each run begun since the backup: infinite for an exact run, and empty if none was.
    """
    if not _NAME.fullmatch(name):
        raise SottovoceError(
            "a name has up to 50 letters, digits, spaces and the signs . & ' - _, "
            "and starts with a letter or a digit"
        )
    if (restore is None) != (spent is None):
        raise SottovoceError(
            "--restore and --spent go together: give the ε of each run begun since the backup, "
            "as in --spent 3,3, or --spent 0 if there was none"
        )
    identity, path = Identity.generate(name), Path(folder)
    if restore is None:
        return _found(path, identity, policy or Policy(), Ledger({}), None)
    backup = Site(Path(restore))
    if path.resolve().is_relative_to(backup.path.resolve()):
        raise SottovoceError(f"the new site must be a new folder, outside {backup.path}")
    with retiring(backup):
        policy = policy or POLICY.read(backup.policy)
        return _found(path, identity, policy, _carried(backup, spent or (), policy), backup)


def _found(
    path: Path, identity: Identity, policy: Policy, ledger: Ledger, backup: Site | None
) -> Path:
    member, card = identity.member(), f"{identity.name}.card"
    with new_folder(path) as draft:
        site = Site(draft)
        site.create(identity, policy)
        if backup is not None:
            files = backup.origin, backup.current, backup.forgotten, backup.forgetting
            for kept in (*(run.path for run in backup.runs()), *files):
                if kept.exists():
                    _copy(kept, draft / kept.relative_to(backup.path))
            write_ledger(site.ledger, ledger, identity)
        CARD.write(draft / card, Card(member, identity.sign("card", pack(member))))
        stamp(site)
    sync_folder(path.resolve().parent)  # before its card is sent, or its predecessor retired
    return path / card


def _copy(source: Path, target: Path) -> None:
    """Copy a file or a folder, privately and onto the disk."""
    if source.is_dir():
        target.mkdir(mode=0o700, parents=True)
        for entry in source.iterdir():
            _copy(entry, target / entry.name)
        sync_folder(target.parent)
    else:
        write_file(target, source.read_bytes(), private=True)
        os.utime(target, (source.stat().st_mtime,) * 2)  # it dates a run of release 0.1


def _carried(backup: Site, spent: Sequence[float], policy: Policy) -> Ledger:
    """The backup's ledger, and all that may have been sent since it was written."""
    if not all(epsilon >= 0 for epsilon in spent):
        raise SottovoceError("an ε in --spent cannot be negative")
    ledger = backup.read_ledger()
    carried = [rho_of(epsilon, policy.delta) for epsilon in spent if epsilon > 0]
    for run, account in ledger.runs.items():
        folder = backup.run(run)
        if folder.model.exists():
            continue
        # It may have gone on to use its whole budget, unless a later run ended it.
        if folder.transcript.exists():
            plan = read_transcript(folder.transcript)[0].federation.plan
            whole = math.inf if plan.exact else rho_of(plan.epsilon, plan.delta)
        elif run == list(ledger.runs)[-1]:
            whole = rho_of(POLICY.read(backup.policy).epsilon_per_run, policy.delta)
        else:
            continue
        carried.append(max(0.0, whole - account.rho()))
    key = ledger.accounts_key(IDENTITY.read(backup.identity))
    return Ledger(ledger.runs, (*ledger.carried, *carried), key)
