"""The owner as a Flower ClientApp."""

from collections.abc import Callable

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp

from sottovoce.client.deployment.seat import Seat
from sottovoce.client.owner import well_formed
from sottovoce.common import wire
from sottovoce.common.display import printable
from sottovoce.common.errors import REASONS, Code, Refusal, SottovoceError
from sottovoce.common.progress import log
from sottovoce.common.records import pack, unpack
from sottovoce.common.request import Request

Handler = Callable[[Seat, Message], dict[str, bytes]]


def client_app(seat_at: Callable[[Context], Seat]) -> ClientApp:
    """`seat_at` finds the seat that a node stands for."""
    app = ClientApp()
    for action, handler in ACTIONS.items():
        app.query(action)(_guarded(handler, seat_at))
    return app


def refusal_of(error: Exception, message: Message) -> tuple[Message, str]:
    """A reply that holds only a fixed code, and what went wrong, for the owner's eyes."""
    if isinstance(error, Refusal):
        code, trouble = error.code, str(error)
    elif isinstance(error, OSError | SottovoceError):
        code = Code.STORAGE
        trouble = f"no reply was sent, as the site could not be used: {error}"
    else:
        # In a simulation this log is the coordinator's too, so the text stays out of it.
        code, trouble = Code.INTERNAL, f"no reply was sent: {type(error).__name__}"
        log.debug("The failure in full:", exc_info=error)
    return Message(Error(int(code), REASONS[code]), reply_to=message), trouble


def _hello(seat: Seat, message: Message) -> dict[str, bytes]:
    if _fields(message, "protocol") != [wire.PROTOCOL]:
        raise Refusal(
            Code.MALFORMED, "the coordinator runs another release of Sottovoce; install the same"
        )
    with well_formed():
        invitation = unpack(wire.field_of(message, "invitation"), wire.Invitation)
    objection = None
    try:
        seat.consider(invitation.federation, invitation.run)
    except Refusal as refusal:
        objection = refusal.code
        seat.leave(str(refusal))
    greeting = wire.Greeting(
        nonce=invitation.nonce,
        node=message.metadata.dst_node_id,
        owner=seat.identity.signing_key().public_key().public_bytes_raw(),
        key="" if seat.key is None else seat.key.fingerprint,
        refusal=objection,
    )
    return {"greeting": pack(greeting), "signature": seat.identity.sign("greeting", pack(greeting))}


def _deal(seat: Seat, message: Message) -> dict[str, bytes]:
    return {"envelopes": pack(wire.Envelopes(seat.deal()))}


def _key(seat: Seat, message: Message) -> dict[str, bytes]:
    seat.receive_key(*_fields(message, "envelope"))
    return {}


def _sum(seat: Seat, message: Message) -> dict[str, bytes]:
    packed, view = _fields(message, "request", "view")
    with well_formed():
        request = unpack(packed, Request)
    return {"reply": seat.answer(request, packed, view)}


def _finish(seat: Seat, message: Message) -> dict[str, bytes]:
    seat.finish(*_fields(message, "model", "result"))
    return {}


def _stop(seat: Seat, message: Message) -> dict[str, bytes]:
    reason = printable(_fields(message, "reason")[0][:1000].decode(errors="replace"))
    seat.dismiss(reason or "it finished without this owner")
    return {}


ACTIONS: dict[str, Handler] = {
    wire.HELLO: _hello,
    wire.DEAL: _deal,
    wire.KEY: _key,
    wire.SUM: _sum,
    wire.FINISH: _finish,
    wire.STOP: _stop,
}


def _fields(message: Message, *names: str) -> list[bytes]:
    with well_formed():
        return [wire.field_of(message, name) for name in names]


def _guarded(
    handler: Handler, seat_at: Callable[[Context], Seat]
) -> Callable[[Message, Context], Message]:
    """Flower would send an exception's text to the coordinator, so none may escape."""

    def respond(message: Message, context: Context) -> Message:
        seat = seat_at(context)
        try:
            return Message(wire.content_of(**handler(seat, message)), reply_to=message)
        except Exception as error:
            reply, trouble = refusal_of(error, message)
            seat.leave(trouble)
            return reply

    return respond
