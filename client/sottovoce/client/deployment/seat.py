"""An owner's place in one run: from before it has the shared key until the run is over."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from sottovoce.client.deployment.consent import check_terms
from sottovoce.client.deployment.dealing import open_key, seal_key
from sottovoce.client.documents import Documents
from sottovoce.client.identity import IDENTITY, Identity
from sottovoce.client.key import SharedKey
from sottovoce.client.owner import Owner
from sottovoce.client.site import RunFolder, Site
from sottovoce.client.word_list_files import kept_word_list
from sottovoce.common.errors import Code, Refusal
from sottovoce.common.federation import Federation
from sottovoce.common.files import sync_folder
from sottovoce.common.progress import advance, step
from sottovoce.common.request import Request

# With the model in hand, an owner stays this long for a coordinator that was killed before it
# noted the delivery, and so would otherwise wait for an owner who has gone.
FAREWELL_SECONDS = 20.0


@dataclass
class Seat:
    """`make_owner` is called once the key is known. `note_reply` is told of each reply.

    `trouble` says why the owner gave up, and is never sent. `dismissal` is the coordinator's
    reason for ending the run.
    """

    site: Site
    federation: Federation
    identity: Identity
    make_owner: Callable[[SharedKey], Owner]
    key: SharedKey | None = None
    note_reply: Callable[[Request, bytes], None] = lambda request, reply: None
    run: str | None = None
    kept: RunFolder | None = None
    trouble: str | None = None
    dismissal: str | None = None
    _owner: Owner | None = None
    _leave_at: float = float("inf")

    @classmethod
    def of(cls, owner: Owner) -> "Seat":
        """The seat of an owner who already has the key, as in a simulation."""
        return cls(owner.site, owner.federation, owner.identity, lambda _: owner, owner.key)

    @classmethod
    def take(
        cls, site: Site, federation: Federation, documents: Documents, key: SharedKey | None = None
    ) -> "Seat":
        """The key is the one given, or the one stored, or a new one if this owner deals."""

        def make_owner(key: SharedKey) -> Owner:
            listed = SharedKey(key.secret, kept_word_list(site, federation.spec))
            with step(f"Sanitising {len(documents):,} documents"):
                return Owner(site, federation, listed, documents)

        def note_reply(request: Request, reply: bytes) -> None:
            advance(note=f"Round {request.round}, recorded a reply of {len(reply):,} bytes")

        seat = cls(site, federation, IDENTITY.read(site.identity), make_owner, key, note_reply)
        if key is None and site.key(federation).exists():
            seat.key = SharedKey.read(site.key(federation))
        if seat.deals:
            seat.keep_key(seat.key or SharedKey.generate())
        return seat

    @property
    def deals(self) -> bool:
        return self.federation.roster[self.federation.dealer_place()].name == self.identity.name

    @property
    def over(self) -> bool:
        return time.monotonic() >= self._leave_at

    def owner(self) -> Owner:
        """The first call sanitises the documents."""
        if self._owner is None:
            if self.key is None:
                raise Refusal(Code.KEY)
            self._owner = self.make_owner(self.key)
        return self._owner

    def consider(self, fingerprint: str, run: str) -> None:
        """Refuse a run that could not be seen through, before anything is spent on it."""
        if fingerprint != self.federation.fingerprint():
            raise Refusal(
                Code.FEDERATION,
                "the coordinator is running a different federation file (roster, spec or "
                "settings) from the one that you confirmed; ask it for the current one",
            )
        self._stay_in(run)
        check_terms(self.site, self.federation, run)

    def deal(self) -> tuple[bytes, ...]:
        if not self.deals or self.key is None:
            raise Refusal(Code.KEY)
        return seal_key(self.key, self.identity, self.federation)

    def receive_key(self, envelope: bytes) -> None:
        key = open_key(envelope, self.identity, self.federation)
        if self.key is not None and self.key.fingerprint != key.fingerprint:
            raise Refusal(Code.KEY, "the shared key that was dealt differs from this owner's")
        self.keep_key(key)
        self.owner()

    def answer(self, request: Request, packed: bytes, view: bytes) -> bytes:
        self._stay_in(request.run)
        owner = self.owner()
        if self.run is None:
            self.keep_key(owner.key)  # one that was given is now known to be the federation's
        reply = owner.answer(packed, view)
        self.run = request.run
        self.note_reply(request, reply)
        return reply

    def finish(self, model: bytes, result: bytes) -> None:
        try:
            self.kept = self.owner().finish(model, result)
        except Refusal as refusal:
            raise Refusal(
                refusal.code, "the coordinator sent no model of a run in which this owner took part"
            ) from None
        self._leave_at = min(self._leave_at, time.monotonic() + FAREWELL_SECONDS)

    def leave(self, trouble: str) -> None:
        self.trouble, self._leave_at = trouble, 0.0

    def dismiss(self, reason: str) -> None:
        self.dismissal, self._leave_at = f"the coordinator ended the run: {reason}", 0.0

    def _stay_in(self, run: str) -> None:
        """Joining is consent to one run's ε, not to as many runs as the policy could pay for."""
        if self.run not in (None, run):
            raise Refusal(
                Code.RUN_BUDGET, "the coordinator has begun another run; join again to take part"
            )

    def keep_key(self, key: SharedKey) -> None:
        """On the disk before it is used or dealt, so that a restart cannot split the owners."""
        path = self.site.key(self.federation)
        if not path.exists():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            key.write(path, durable=self.site.durable)
            if self.site.durable:
                sync_folder(self.site.path)
        self.key = key
