"""Every check that needs no connection. From then on, an owner answers whatever its data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict, Unpack

from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.documents import DOCUMENTS, Documents
from sottovoce.client.privacy.key_distribution import was_held
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.session import Session
from sottovoce.client.reading import ReadOptions, Source
from sottovoce.client.site.consent import held_key, obtain_consent
from sottovoce.client.site.loading import (
    open_session,
    take_encoder,
    take_word_list,
    with_embeddings,
)
from sottovoce.client.site.preview import (
    Offer,
    Preview,
    describe_preview,
    offer_of,
    remember_reading,
)
from sottovoce.client.site.promotion import hold_current
from sottovoce.client.site.rollback_guard import exclusive_use, require_original
from sottovoce.common.errors import SottovoceError
from sottovoce.common.output import log
from sottovoce.common.settings.description import describe_federation
from sottovoce.common.settings.federation import Federation
from sottovoce.common.storage.files import StrPath


class Choices(TypedDict, total=False):
    """The keywords that `join` and `prepare` share. A function in place of an answer is asked."""

    fingerprint: str | Callable[[], str] | None
    """Confirms the federation file. One that the site has already pinned needs none."""
    options: ReadOptions | None
    accept_reading: bool | Callable[[], bool]
    """Go on, though the file is read in another way than the last one was."""
    key: StrPath | None
    """The dealer deals this key, and any other owner accepts no other."""
    word_list: Source | None
    """The owners' own list, if a dictionary is trained from one. The site keeps a copy."""
    encoder: StrPath | None
    """The federation's encoder, as a folder or a name to download, if it is not here already."""
    moved: bool
    """Vouches that a site which looks like a copy is the original."""


def prepare(
    folder: StrPath, source: Source, *, federation: StrPath, **choices: Unpack[Choices]
) -> None:
    """Make `join`'s checks, and store the documents in the site for a stock SuperNode to use."""
    site = Site(Path(folder))
    with in_session(site, source, Path(federation), choices) as (session, documents):
        if session.key is not None:
            site.keep_key(session.key, session.federation)
        DOCUMENTS.write(site.prepared(session.federation), documents.stored())


@contextmanager
def in_session(
    site: Site, source: Source, terms: Path, choices: Choices
) -> Iterator[tuple[Session, Documents]]:
    if unknown := choices.keys() - Choices.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    with exclusive_use(site, moved=choices.get("moved", False)):
        offer = offer_of(site, source, terms, choices.get("options"))
        federation, admission = offer.federation, offer.admission
        key = _take_extras(site, federation, choices, keep=True)
        log.info("%s\n\n%s\n", describe_federation(federation), describe_preview(offer.preview))
        _require_same_reading(offer.preview, choices.get("accept_reading", False))
        obtain_consent(site, federation, choices.get("fingerprint"))
        remember_reading(site, offer.preview.origin)
        hold_current(site)
        if federation.spec.encoder is not None:
            admission = admission.of(with_embeddings(site, federation.spec, admission.offered))
        yield open_session(site, federation, admission, key), admission.offered


def rehearse(site: Site, source: Source, terms: Path, choices: Choices) -> Offer:
    """Fail where `join` would, short of asking for consent. The site is left as it is."""
    offer = offer_of(site, source, terms, choices.get("options"))
    require_original(site, moved=choices.get("moved", False))
    _take_extras(site, offer.federation, choices, keep=False)
    return offer


def _take_extras(
    site: Site, federation: Federation, choices: Choices, *, keep: bool
) -> SharedKey | None:
    """Check the key, the word list and the encoder, and return the key if one was given."""
    key = _given_key(site, federation, choices.get("key"))
    take_word_list(site, federation.spec, choices.get("word_list"), keep=keep)
    take_encoder(federation.spec, choices.get("encoder"))
    return key


def _require_same_reading(shown: Preview, accept: bool | Callable[[], bool]) -> None:
    if shown.changes and not (accept() if callable(accept) else accept):
        raise SottovoceError(
            f"{shown.origin.file} is not read as the last file was: {'; '.join(shown.changes)}. "
            "Correct the file or the options or, if this is right, join once with "
            "--accept-reading. Nothing was sent"
        )


def _given_key(site: Site, federation: Federation, path: StrPath | None) -> SharedKey | None:
    held = held_key(site, federation)
    if path is None:
        return None
    key = SharedKey.read(path)
    if held is not None and held.secret != key.secret:
        raise SottovoceError(f"{path} is a different key from this federation's; leave out --key")
    if held is None and was_held(site, key):
        raise SottovoceError(
            f"{path} was the key of another federation file, and every owner on that roster "
            "knows it; leave out --key to have a new one dealt"
        )
    return key
