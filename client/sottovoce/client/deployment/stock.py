"""The owner's app for a stock SuperNode. The node config's `site` is one that `join` prepared.

A stock node starts a process for each message, so each one loads the site afresh.
"""

from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from sottovoce.client.app import ACTIONS, client_app, refusal_of
from sottovoce.client.deployment.consent import PINNED
from sottovoce.client.deployment.custody import custody
from sottovoce.client.deployment.seat import Seat
from sottovoce.client.documents import DOCUMENTS, Documents
from sottovoce.client.site import Site
from sottovoce.common.progress import log, show_progress


def _respond(message: Message, context: Context) -> Message:
    with show_progress():
        try:
            site = Site(Path(str(context.node_config["site"])))
            with custody(site):
                federation = PINNED.read(site.pinned)
                documents = Documents.load(DOCUMENTS.read(site.prepared(federation)))
                seat = Seat.take(site, federation, documents)
                reply = client_app(lambda _: seat)(message, context)
        except Exception as error:
            reply, trouble = refusal_of(error, message)
            log.error("%s", trouble)
            return reply
        if seat.trouble:
            log.error("%s", seat.trouble)
        return reply


client = ClientApp()
for _action in ACTIONS:
    client.query(_action)(_respond)
