"""What an owner brings to a session: its documents, the shared key and any word list."""

from contextlib import suppress

import polars as pl

from sottovoce.client.keys.identity import IDENTITY
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.accounts import Accounts, Admission
from sottovoce.client.privacy.documents import DOCUMENTS, Documents
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.owner import Owner
from sottovoce.client.privacy.policy import POLICY
from sottovoce.client.privacy.session import Session
from sottovoce.client.privacy.transcript import read_transcript
from sottovoce.client.reading import Corpus, Source
from sottovoce.client.reading.classes import class_indices
from sottovoce.client.reading.word_lists import read_word_list
from sottovoce.client.sanitiser.dictionary import WORD_LIST
from sottovoce.common.encoder.local_copies import load, obtain_pinned
from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.spec import Spec
from sottovoce.common.output import step
from sottovoce.common.records import pack
from sottovoce.common.settings.federation import Federation
from sottovoce.common.storage.files import StrPath


def documents_of(corpus: Corpus, labels: tuple[str, ...], *, by_author: bool) -> Documents:
    columns = {"text": corpus.texts, "class": class_indices(corpus, labels), "row": corpus.rows}
    table = pl.DataFrame(columns).cast({"class": pl.Int64, "row": pl.Int64})
    if by_author and corpus.authors is None:
        raise SottovoceError(
            f"{corpus.source}: the privacy unit is the author; name it with --author-column"
        )
    return Documents(table.with_columns(author=corpus.authors) if by_author else table)


def admission_of(site: Site, federation: Federation, documents: Documents) -> Admission:
    if site.forgetting.exists():
        raise SottovoceError(f"a `sottovoce forget` on {site.path} did not finish; repeat it")
    accounts = Accounts(site, site.read_ledger())
    documents = Documents(documents.table, documents.tokenised())
    return Admission(accounts, documents, federation.plan, POLICY.read(site.policy))


def open_session(
    site: Site, federation: Federation, admission: Admission, key: SharedKey | None = None
) -> Session:
    """The key is the one given, or the one stored. Without either, it will be dealt."""
    name = federation.spec.attachment
    attachment = None if name is None else pack(WORD_LIST.read(site.attachment(name)))

    def make_owner(key: SharedKey) -> Owner:
        with step(f"Sanitising {len(admission.documents):,} documents"):
            return Owner(site, federation, SharedKey(key.secret, attachment), admission)

    if key is None and site.key(federation).exists():
        key = SharedKey.read(site.key(federation))
    return Session(site, federation, IDENTITY.read(site.identity), make_owner, key)


def with_embeddings(site: Site, spec: Spec, documents: Documents) -> Documents:
    """Encode only the texts that the site's last run lacks, so that a restart is quick."""
    earlier = None
    for last in site.runs()[-1:]:
        with suppress(OSError, SottovoceError):  # its files may have been deleted
            then = read_transcript(last.transcript)[0].federation.spec
            if (then.encoder, then.version) == (spec.encoder, spec.version):
                earlier = Documents.load(DOCUMENTS.read(last.documents))
    return documents.embedded(spec, earlier)


def take_encoder(spec: Spec, name: StrPath | None) -> None:
    """Make ready the encoder that the spec pins, if any, from one that the owner names or has."""
    if name is None:
        if spec.encoder is not None:
            load(spec.encoder)
    elif spec.encoder is None:
        raise SottovoceError("this federation uses no encoder; leave out --encoder")
    else:
        obtain_pinned(name, spec.encoder)


def take_word_list(site: Site, spec: Spec, source: Source | None, *, keep: bool = True) -> None:
    """Check that the site has the list that the spec names, if any, or else that `source` is it."""
    name = spec.attachment
    if source is None:
        if name is not None and not site.attachment(name).exists():
            raise SottovoceError(
                f"this federation's dictionary starts from the owners' word list {name}; "
                "get it from another owner, and give it with --word-list"
            )
    elif name is None:
        raise SottovoceError("this federation uses no word list of yours; leave out --word-list")
    elif (words := read_word_list(source)).name != name:
        raise SottovoceError(
            f"your word list's name is {words.name}, and the federation's is {name}; "
            "get the same list as the other owners"
        )
    elif keep:
        WORD_LIST.write(site.attachment(name), words)
