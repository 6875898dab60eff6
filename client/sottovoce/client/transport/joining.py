"""Taking part in a run, as an owner on its own machine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sottovoce.client.keys.identity import IDENTITY
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.session import Session
from sottovoce.client.privacy.storage.documents import DOCUMENTS, Documents
from sottovoce.client.privacy.storage.folders import Site
from sottovoce.client.privacy.storage.transcript import read_transcript
from sottovoce.client.reading import ReadOptions, Source, read_corpus
from sottovoce.client.site.consent import obtain_consent
from sottovoce.client.site.loading import (
    admission_of,
    documents_of,
    keep_word_list,
    open_session,
    take_encoder,
    with_embeddings,
)
from sottovoce.client.site.rollback_guard import exclusive_use
from sottovoce.client.transport.node import take_part
from sottovoce.client.using.personal.fitting import keep_personal
from sottovoce.common.errors import Refusal, SottovoceError
from sottovoce.common.output.progress import log
from sottovoce.common.results.result import RESULT, Result
from sottovoce.common.settings.card import check_deployable
from sottovoce.common.settings.deadlines import JOIN_SECONDS, check_wait
from sottovoce.common.settings.federation import FEDERATION, Federation
from sottovoce.common.storage.files import StrPath

Confirmation = str | Callable[[], str] | None

_UNTOLD = "Nothing was sent; `sottovoce decline` tells the coordinator not to wait, with no reason"


def join(
    folder: StrPath,
    source: Source,
    *,
    federation: StrPath,
    fingerprint: Confirmation = None,
    options: ReadOptions | None = None,
    key: StrPath | None = None,
    word_list: Source | None = None,
    encoder: StrPath | None = None,
    wait: float = JOIN_SECONDS,
    moved: bool = False,
) -> Result:
    """Answer the coordinator's requests for one run, and keep its model and a personal one.

    `fingerprint` confirms the `federation` file, and may be a function that asks for it; a file
    that the site has already pinned needs none. With `key`, the dealer deals that key, and any
    other owner accepts no other. `wait` is how many seconds to keep trying a silent coordinator.
    `moved` vouches that a site which looks like a copy is the original. `word_list` is the
    owners' own list, if the federation trains a dictionary from one; the site keeps a copy.
    `encoder` is the federation's, as a folder or a name to download, if it is not here already.
    """
    check_wait(wait)
    site = Site(Path(folder))
    with _in_session(
        site, source, federation, fingerprint, options, key, word_list, encoder, moved
    ) as (session, documents):
        if session.key is not None:
            session.owner()  # sanitise now, rather than on a round's time
        take_part(session, wait)
        if session.kept is None:
            raise SottovoceError(session.trouble or session.dismissal)
        keep_personal(session.kept, documents)
        return RESULT.read(session.kept.result)


def prepare(
    folder: StrPath,
    source: Source,
    *,
    federation: StrPath,
    fingerprint: Confirmation = None,
    options: ReadOptions | None = None,
    key: StrPath | None = None,
    word_list: Source | None = None,
    encoder: StrPath | None = None,
    moved: bool = False,
) -> None:
    """Make `join`'s checks, and store the documents in the site for a stock SuperNode to use."""
    site = Site(Path(folder))
    with _in_session(
        site, source, federation, fingerprint, options, key, word_list, encoder, moved
    ) as opened:
        session, documents = opened
        if session.key is not None:
            site.keep_key(session.key, session.federation)
        DOCUMENTS.write(session.site.prepared(session.federation), documents.stored())


@contextmanager
def _in_session(
    site: Site,
    source: Source,
    path: StrPath,
    fingerprint: Confirmation,
    options: ReadOptions | None,
    key: StrPath | None,
    word_list: Source | None,
    encoder: StrPath | None,
    moved: bool,
) -> Iterator[tuple[Session, Documents]]:
    """Every check that needs no connection. From then on, an owner answers whatever its data."""
    with exclusive_use(site, moved=moved):
        federation = FEDERATION.read(Path(path))
        resuming = _check_membership(site, federation, Path(path))
        given = None if key is None else _given_key(site, federation, Path(key))
        keep_word_list(site, federation.spec, word_list)
        if encoder is not None:
            take_encoder(federation.spec, encoder)
        documents = _read(source, federation, options or ReadOptions())
        admission = admission_of(site, federation, documents)
        if not (admission.able.any() or resuming):
            raise SottovoceError(
                f"none of these {len(documents):,} documents has enough budget left for a run at "
                f"ε = {federation.plan.epsilon:g}; join with new ones. `sottovoce budget "
                f"{site.path}` shows what is spent. {_UNTOLD}"
            )
        obtain_consent(site, federation, fingerprint)
        if resuming:
            log.info("If the unfinished run goes on, it uses the documents that it began with")
        if federation.spec.encoder is not None:
            documents = with_embeddings(site, federation.spec, documents)
            admission = admission_of(site, federation, documents)
        yield open_session(site, federation, admission, given), documents


def _check_membership(site: Site, federation: Federation, path: Path) -> bool:
    """Check the roster and the policy, and say whether there is an unfinished run."""
    identity = IDENTITY.read(site.identity)
    if identity.member() not in federation.roster:
        raise SottovoceError(
            f"{identity.name}, with this site's keys, is not on the roster in {path}; send "
            f"{site.path / identity.name}.card to the coordinator, and ask for the new file"
        )
    check_deployable(federation)
    try:
        site.check_terms(federation)
    except Refusal as refusal:
        raise Refusal(refusal.code, f"{refusal}. {_UNTOLD}") from None
    return any(
        not run.model.exists()
        and run.transcript.exists()
        and read_transcript(run.transcript)[0].federation == federation
        for run in site.runs()[-1:]
    )


def _given_key(site: Site, federation: Federation, path: Path) -> SharedKey:
    key, own = SharedKey.read(path), site.key(federation)
    for stored in own.parent.glob("*.key"):
        same = SharedKey.read(stored).fingerprint == key.fingerprint
        if stored == own and not same:
            raise SottovoceError(
                f"{path} is a different key from this federation's, {own}; leave out --key"
            )
        if stored != own and same:
            raise SottovoceError(
                f"{path} was the key of another federation file, and every owner on that roster "
                "knows it; leave out --key to have a new one dealt"
            )
    return key


def _read(source: Source, federation: Federation, options: ReadOptions) -> Documents:
    by_author = federation.plan.unit == "author"
    if options.author_column is not None and not by_author:
        raise SottovoceError(
            "--author-column would protect nobody, since this federation's privacy unit is the "
            'document; ask the coordinator for unit = "author" in the federation file'
        )
    documents = documents_of(read_corpus(source, options), federation.labels, by_author=by_author)
    documents.check(federation)
    return documents
