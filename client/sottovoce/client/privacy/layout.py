"""An owner's folder: where each of its files lies."""

import re
from dataclasses import dataclass
from pathlib import Path

from sottovoce.client.keys.identity import IDENTITY, Identity
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.ledger import Ledger, read_ledger, write_ledger
from sottovoce.client.privacy.policy import POLICY, Policy
from sottovoce.common.errors import SottovoceError
from sottovoce.common.settings.federation import Federation
from sottovoce.common.storage.files import sync_folder
from sottovoce.common.storage.linked import LinkedFiles


@dataclass(frozen=True)
class Run:
    """One run at one owner. It keeps its own keys, so that it outlives a change of either."""

    path: Path

    @property
    def transcript(self) -> Path:
        return self.path / "transcript"

    @property
    def documents(self) -> Path:
        return self.path / "documents"

    @property
    def participants(self) -> Path:
        """Whose accounts the run was charged to. Without it, every document pays."""
        return self.path / "participants"

    @property
    def intake(self) -> Path:
        """When the run began, and from which file."""
        return self.path / "intake"

    @property
    def erasure(self) -> Path:
        """The mark of `forget`. A run that has it never answers again."""
        return self.path / "erasure"

    @property
    def key(self) -> Path:
        return self.path / "shared.key"

    @property
    def identity(self) -> Path:
        return self.path / "identity.key"

    @property
    def policy(self) -> Path:
        """The policy as it stood when the run began."""
        return self.path / "policy.toml"

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def personal(self) -> Path:
        """The owner's personal model, which lies outside ε."""
        return self.path / "personal"

    @property
    def comparison(self) -> Path:
        """How the model did against the one that was current."""
        return self.path / "comparison"

    @property
    def result(self) -> Path:
        return self.path / "result.json"


@dataclass(frozen=True)
class Site:
    """`durable` writes wait for the disk. A simulation goes without, and has `linked` files."""

    path: Path
    durable: bool = True
    linked: LinkedFiles | None = None

    @property
    def identity(self) -> Path:
        return self.path / "identity.key"

    @property
    def policy(self) -> Path:
        return self.path / "policy.toml"

    @property
    def ledger(self) -> Path:
        return self.path / "ledger"

    @property
    def pinned(self) -> Path:
        """The federation that the owner last confirmed."""
        return self.path / "pinned"

    @property
    def origin(self) -> Path:
        """The last file with which the owner joined, and how it was read."""
        return self.path / "origin"

    @property
    def forgotten(self) -> Path:
        """Keyed digests of what `forget` erased, so that no later file brings it back."""
        return self.path / "forgotten"

    @property
    def forgetting(self) -> Path:
        """What a `forget` that has not finished was asked to erase."""
        return self.path / "forgetting"

    @property
    def current(self) -> Path:
        """Which run's model the site stands for."""
        return self.path / "current"

    @property
    def statements(self) -> Path:
        """What was put up for approval before each run."""
        return self.path / "statements"

    @property
    def stamp(self) -> Path:
        """What tells the site from a copy of it."""
        return self.path / "stamp"

    def key(self, federation: Federation) -> Path:
        """Consent copies the key here, if it outlives a change to the federation file."""
        of_file = self.path / "keys" / f"{federation.fingerprint()}.key"  # as release 0.1 had it
        return of_file if of_file.exists() else of_file.with_stem(federation.key_scope())

    def prepared(self, federation: Federation) -> Path:
        """The documents from which a stock SuperNode answers."""
        return self.path / f"documents-{federation.fingerprint()}"

    def all_prepared(self) -> list[Path]:
        named = self.path.glob("documents-*")
        return sorted(path for path in named if re.fullmatch("documents-[0-9a-f]{16,}", path.name))

    def attachment(self, name: str) -> Path:
        """What the owners share beside the key, such as their own word list."""
        return self.path / f"words-{name}"

    def require(self) -> None:
        if not self.identity.is_file():
            raise SottovoceError(
                f"{self.path} is not an owner's site; make one with `sottovoce enrol`"
            )

    def run(self, run: str) -> Run:
        return Run(self.path / "runs" / run)

    def runs(self) -> list[Run]:
        """The runs in which this owner sent something, oldest first."""
        return [self.run(run) for run in self.read_ledger().runs]

    def read_ledger(self) -> Ledger:
        return read_ledger(self.ledger, IDENTITY.read(self.identity))

    def check_terms(self, federation: Federation) -> None:
        """Refuse a plan that the policy would stop part-way."""
        POLICY.read(self.policy).check(federation, federation.plan.rho, self.read_ledger())

    def keep_key(self, key: SharedKey, federation: Federation) -> SharedKey:
        """On the disk before it is used or dealt, so that a restart cannot split the owners."""
        path = self.key(federation)
        scoped = path.with_stem(federation.key_scope())
        if path.exists() and not scoped.exists():
            path.rename(scoped)
        elif not path.exists():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            key.write(path, durable=self.durable)
            if self.durable:
                sync_folder(self.path)
        return key

    def create(self, identity: Identity, policy: Policy) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        IDENTITY.write(self.identity, identity, durable=self.durable)
        POLICY.write(self.policy, policy, durable=self.durable)
        write_ledger(self.ledger, Ledger({}), identity, durable=self.durable)
