"""Telling the coordinator that an owner stays out of a run."""

from pathlib import Path

from sottovoce.client.keys.identity import IDENTITY
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.session import Session
from sottovoce.client.transport.node import take_part
from sottovoce.common.errors import SottovoceError
from sottovoce.common.settings.card import check_deployable
from sottovoce.common.settings.federation import FEDERATION
from sottovoce.common.settings.network import JOIN_SECONDS, check_wait
from sottovoce.common.storage.files import StrPath
from sottovoce.common.storage.locking import locked


def decline(folder: StrPath, *, federation: StrPath, wait: float = JOIN_SECONDS) -> None:
    """Tell the coordinator not to wait for this owner, trying for up to `wait` seconds.

    It reads no document, ledger or policy, so what it sends is the same whatever the reason.
    """
    check_wait(wait)
    site = Site(Path(folder))
    site.require()
    terms, identity = FEDERATION.read(Path(federation)), IDENTITY.read(site.identity)
    terms.index_of(identity.member())
    check_deployable(terms)
    with locked(site.path, "`join`"):
        session = Session(site, terms, identity, make_owner=None)
        take_part(session, wait)
    if not session.declined:
        raise SottovoceError(session.trouble or session.dismissal)
