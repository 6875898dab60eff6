"""The owner as a Flower ClientApp."""

from collections.abc import Callable

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp

from sottovoce.client.owner import Owner, well_formed
from sottovoce.common import wire
from sottovoce.common.errors import REASONS, Code, Refusal, SottovoceError
from sottovoce.common.progress import log
from sottovoce.common.records import pack

Handler = Callable[[Owner, Message], dict[str, bytes]]


def client_app(owner_at: Callable[[Context], Owner]) -> ClientApp:
    """`owner_at` finds the owner that a node stands for."""
    app = ClientApp()
    for action, handler in {wire.HELLO: _hello, wire.SUM: _sum, wire.FINISH: _finish}.items():
        app.query(action)(_guarded(handler, owner_at))
    return app


def _hello(owner: Owner, message: Message) -> dict[str, bytes]:
    (nonce,) = _fields(message, "nonce")
    node, fingerprint = message.metadata.dst_node_id, owner.fingerprint
    greeting = pack(
        wire.Greeting(nonce, node, owner.masks.place, fingerprint, owner.key.fingerprint)
    )
    return {"greeting": greeting, "signature": owner.identity.sign("greeting", greeting)}


def _sum(owner: Owner, message: Message) -> dict[str, bytes]:
    return {"reply": owner.answer(*_fields(message, "request", "view"))}


def _finish(owner: Owner, message: Message) -> dict[str, bytes]:
    owner.finish(*_fields(message, "model", "result"))
    return {}


def _fields(message: Message, *names: str) -> list[bytes]:
    with well_formed():
        return [wire.field_of(message, name) for name in names]


def _guarded(
    handler: Handler, owner_at: Callable[[Context], Owner]
) -> Callable[[Message, Context], Message]:
    """Flower would send an exception's text to the coordinator, so none may escape."""

    def respond(message: Message, context: Context) -> Message:
        try:
            return Message(wire.content_of(**handler(owner_at(context), message)), reply_to=message)
        except Refusal as refusal:
            code = refusal.code
        except (OSError, SottovoceError) as error:
            code = Code.STORAGE
            log.error("No reply was sent: %s", error)
        except Exception as error:
            code = Code.INTERNAL
            # In a simulation this log is the coordinator's too, so the text stays out of it.
            log.error("No reply was sent: %s", type(error).__name__)
            log.debug("The failure in full:", exc_info=True)
        return Message(Error(int(code), REASONS[code]), reply_to=message)

    return respond
