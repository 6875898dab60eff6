"""The owner's app for a stock SuperNode. The node config's `site` is one that `join` prepared.

A stock node starts a process for each message, so each one loads the site afresh.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flwr.app import Context

from sottovoce.client.privacy.documents import DOCUMENTS, Documents
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.session import Session, refusal_for
from sottovoce.client.site.consent import PINNED
from sottovoce.client.site.loading import admission_of, open_session
from sottovoce.client.site.promotion import conclude, hold_current
from sottovoce.client.site.rollback_guard import exclusive_use
from sottovoce.client.transport.app import client_app
from sottovoce.common.output import log, show_progress


@contextmanager
def _session_at(context: Context) -> Iterator[Session]:
    with show_progress():
        try:
            site = Site(Path(str(context.node_config["site"])))
            with exclusive_use(site):
                hold_current(site)
                federation = PINNED.read(site.pinned)
                documents = Documents.load(DOCUMENTS.read(site.prepared(federation)))
                admission = admission_of(site, federation, documents)
                yield (session := open_session(site, federation, admission))
                if session.kept is not None:
                    try:
                        conclude(site, session.kept, documents)
                    except Exception as error:
                        # This depends on the documents without noise, so no code may tell of it.
                        log.error("The personal model was not fitted: %s", type(error).__name__)
        except Exception as error:
            log.error("%s", refusal_for(error))
            raise
        if session.trouble:
            log.error("%s", session.trouble)


client = client_app(_session_at)
