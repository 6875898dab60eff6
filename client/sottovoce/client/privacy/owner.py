"""An owner answering requests. Nothing that depends on its documents leaves by another path."""

from collections.abc import Iterator
from contextlib import contextmanager

from sottovoce.client.keys.identity import IDENTITY
from sottovoce.client.keys.keystream import Keystream
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.accounts import PARTICIPANTS, Accounts, Admission
from sottovoce.client.privacy.documents import DOCUMENTS, Documents
from sottovoce.client.privacy.layout import Run, Site
from sottovoce.client.privacy.masks import Masks
from sottovoce.client.privacy.noise import discrete_gaussian
from sottovoce.client.privacy.policy import POLICY, check_cohort
from sottovoce.client.privacy.provenance import ERASURE, INTAKE, ORIGIN, Intake, now
from sottovoce.client.privacy.recorder import Recorder, RunRecord
from sottovoce.client.privacy.snapshot import Snapshot
from sottovoce.client.privacy.transcript import (
    Exchange,
    Opening,
    read_transcript,
    start_transcript,
)
from sottovoce.client.sanitiser import Vectors
from sottovoce.common.errors import Code, Refusal
from sottovoce.common.limits import MAX_REPLY_VALUES, MAX_RUN_REQUESTS
from sottovoce.common.protocol.fixed_point import to_residues
from sottovoce.common.protocol.request import Request, digest
from sottovoce.common.protocol.view import View
from sottovoce.common.records import unpack
from sottovoce.common.results.model import MODEL, Model
from sottovoce.common.results.result import RESULT, Result
from sottovoce.common.settings.federation import Federation
from sottovoce.common.storage.files import new_folder, sync_folder, write_file

_ERASED = "`forget` has ended this run; ask the coordinator for `serve --new-run`"


class Owner:
    """One owner in one federation. Only one may use a site at a time.

    `documents` may come as an admission, and with their `vectors`, to save doing that work again.
    `noise_key` fixes the noise, and so voids the guarantee against whoever knows it: it is for
    simulations.
    """

    def __init__(
        self,
        site: Site,
        federation: Federation,
        key: SharedKey,
        documents: Documents | Admission,
        *,
        vectors: Vectors | None = None,
        noise_key: bytes | None = None,
    ) -> None:
        self.site, self.federation, self.key = site, federation, key
        self.identity = IDENTITY.read(site.identity)
        self.policy = POLICY.read(site.policy)
        self.masks = Masks(self.identity, federation, key.fingerprint)
        self.recorder = Recorder(site, self.identity)
        self._admission = documents if isinstance(documents, Admission) else self._admit(documents)
        if vectors is not None and not self._admission.able.all():
            vectors = vectors.take(self._admission.indices)
        self._sanitised = self._admission.documents
        self._snapshot = Snapshot.of(self._sanitised, key, federation, vectors)
        self._snapshots: dict[str, Snapshot] = {}
        self._noise = Keystream(noise_key)
        self._view: tuple[bytes, View] | None = None

    def answer(self, packed: bytes, packed_view: bytes = b"") -> bytes:
        """The reply to a packed request. Its view must come with it, unless it came before."""
        with well_formed():
            request, request_digest = unpack(packed, Request), digest(packed)
        record = self._record(request.run)
        if record is not None and request_digest in record.requests:
            # Fresh noise under the same mask would let the coordinator subtract the mask away.
            return self.recorder.entry(record, record.requests[request_digest]).reply

        view = self._view_for(request, packed_view, record)
        rho = self._check(request, view, record)
        record = record or self._begin(request.run)

        values = self._snapshot_for(request.run).sum(request, view)
        if not request.exact:
            sigma = request.owner_sigma(self.federation.plan.colluders)
            values += discrete_gaussian(sigma, len(values), self._noise)
        residues = to_residues(values, request.width)
        self.masks.add(residues, request.cohort, request_digest)
        reply = residues.tobytes()
        exchange = Exchange(packed_view if view else b"", packed, request_digest, reply)
        self.recorder.append(record, request, exchange, rho)
        return reply

    def finish(self, packed_model: bytes, packed_result: bytes) -> Run:
        """Keep the model and the result of a run in which this owner took part."""
        with well_formed():
            model, result = unpack(packed_model, Model), unpack(packed_result, Result)
        ours = (self.federation.labels, self.federation.spec, self.key.fingerprint)
        if (
            model.run not in self.recorder.ledger.runs
            or model.run != result.run
            or (model.labels, model.spec, model.key) != ours
            # An export is called protected on the strength of its model's ε.
            or {model.epsilon is None, result.epsilon is None} != {self.federation.plan.exact}
        ):
            raise Refusal(Code.MALFORMED)
        folder, durable = self.site.run(model.run), self.site.durable
        if read_transcript(folder.transcript)[0].key != model.key:
            raise Refusal(Code.MALFORMED)  # the run was made under an earlier key
        if folder.erasure.exists() and ERASURE.read(folder.erasure).model:
            raise Refusal(Code.STORAGE, _ERASED)
        if not folder.model.exists():
            RESULT.write(folder.result, result, durable=durable)
            if self.site.linked:
                self.site.linked.write(folder.model, MODEL.encode(model))
            else:
                MODEL.write(folder.model, model, durable=durable)
        elif folder.model.read_bytes() != MODEL.encode(model):
            raise Refusal(Code.MALFORMED)  # a finished run's model is never replaced
        return folder

    def _check(self, request: Request, view: View | None, record: RunRecord | None) -> float:
        """Return the charge, or refuse. No reason for refusing depends on the documents."""
        federation, ledger = self.federation, self.recorder.ledger
        check_cohort(request, federation, self.masks.owner_index)  # the charge depends on it
        with well_formed():
            length = request.query.length(len(federation.labels), view)
            rho = request.rho(length, federation.plan.colluders)
        if length > MAX_REPLY_VALUES or (record and len(record.charges) >= MAX_RUN_REQUESTS):
            raise Refusal(Code.MALFORMED)
        if record is not None:
            # Its documents were admitted on accounts that a later run has drawn on since.
            before = record.opening.earlier_runs
            if before is None or {*list(ledger.runs)[before:]} - {request.run}:
                raise Refusal(Code.TOTAL_BUDGET, "this run can no longer go on; ask for a new one")
        self.policy.check_request(request, rho, federation, self.masks.owner_index, ledger)
        return rho

    def _admit(self, documents: Documents) -> Admission:
        accounts = Accounts(self.site, self.recorder.ledger)
        spec, plan = self.federation.spec, self.federation.plan
        return Admission(accounts, documents.embedded(spec), plan, self.policy)

    def _record(self, run: str) -> RunRecord | None:
        if self.site.run(run).erasure.exists():  # a mask must never cover a second value
            raise Refusal(Code.STORAGE, _ERASED)
        # The splits share a budget only while the key, the spec and the shares stay the same.
        record = self.recorder.open(run)
        if record is not None and record.opening.federation != self.federation:
            raise Refusal(Code.FEDERATION)
        if record is not None and record.opening.key != self.key.fingerprint:
            raise Refusal(Code.KEY)
        return record

    def _view_for(self, request: Request, packed: bytes, record: RunRecord | None) -> View | None:
        if not request.view:
            return None
        if record is not None and request.view in record.views:
            if self._view is not None and self._view[0] == request.view:
                return self._view[1]
            packed = self.recorder.entry(record, record.views[request.view]).view
        if digest(packed) != request.view:
            raise Refusal(Code.VIEW)
        with well_formed():
            view = unpack(packed, View)
            view.check(self.federation.spec)
        self._view = (request.view, view)
        return view

    def _begin(self, run: str) -> RunRecord:
        """Pin a new run to today's keys and policy, and to the documents that can pay for it."""
        durable, final, ledger = self.site.durable, self.site.run(run), self.recorder.ledger
        admission = self._admission
        if (admission.accounts.ledger, admission.policy) != (ledger, self.policy):
            admission = self._admit(admission.offered)
        documents = DOCUMENTS.encode(admission.documents.stored())
        opening = Opening(
            run,
            self.identity.name,
            self.federation,
            self.key.fingerprint,
            digest(documents),
            earlier_runs=len(ledger.runs),
        )
        with new_folder(final.path) as draft:
            folder = Run(draft)
            write_file(folder.documents, documents, private=True, durable=durable)
            self.key.write(folder.key, durable=durable)
            IDENTITY.write(folder.identity, self.identity, durable=durable)
            POLICY.write(folder.policy, self.policy, durable=durable)
            if durable:  # a simulation's one run has no use for them
                PARTICIPANTS.write(folder.participants, admission.participants())
            if self.site.origin.exists():
                origin = ORIGIN.read(self.site.origin)
                INTAKE.write(folder.intake, Intake(now(), origin, admission.counts))
            start_transcript(folder.transcript, opening, durable=durable)
        if durable:
            sync_folder(final.path.parent)
            sync_folder(self.site.path)
        if admission.documents is self._sanitised:
            self._snapshots[run] = self._snapshot
        record = self._record(run)
        assert record is not None
        return record

    def _snapshot_for(self, run: str) -> Snapshot:
        """After a restart, a run goes on with the documents that it began with."""
        if run not in self._snapshots:
            pinned = Documents.load(DOCUMENTS.read(self.site.run(run).documents))
            same = pinned.table.equals(self._sanitised.table)
            self._snapshots[run] = (
                self._snapshot if same else Snapshot.of(pinned, self.key, self.federation)
            )
        return self._snapshots[run]


@contextmanager
def well_formed() -> Iterator[None]:
    """Refuse, as malformed, whatever the block cannot parse."""
    try:
        yield
    except (ValueError, RecursionError):
        raise Refusal(Code.MALFORMED) from None
