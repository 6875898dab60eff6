"""An owner's folder: where each of its files lies."""

from dataclasses import dataclass
from pathlib import Path

from sottovoce.client.identity import IDENTITY, Identity
from sottovoce.client.ledger import Ledger, read_ledger, write_ledger
from sottovoce.client.policy import POLICY, Policy


@dataclass(frozen=True)
class RunFolder:
    """One run at one owner. It keeps its own keys, so that it outlives a change of either."""

    path: Path

    @property
    def transcript(self) -> Path:
        return self.path / "transcript"

    @property
    def documents(self) -> Path:
        return self.path / "documents"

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
    def result(self) -> Path:
        return self.path / "result.json"


@dataclass(frozen=True)
class Site:
    """`durable` writes wait for the disk. Only a simulation goes without."""

    path: Path
    durable: bool = True

    @property
    def identity(self) -> Path:
        return self.path / "identity.key"

    @property
    def policy(self) -> Path:
        return self.path / "policy.toml"

    @property
    def ledger(self) -> Path:
        return self.path / "ledger"

    def run(self, run: str) -> RunFolder:
        return RunFolder(self.path / "runs" / run)

    def runs(self) -> list[RunFolder]:
        """The runs in which this owner sent something, oldest first."""
        return [
            self.run(run) for run in read_ledger(self.ledger, IDENTITY.read(self.identity)).runs
        ]

    def create(self, identity: Identity, policy: Policy) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        IDENTITY.write(self.identity, identity, durable=self.durable)
        POLICY.write(self.policy, policy, durable=self.durable)
        write_ledger(self.ledger, Ledger({}), identity, durable=self.durable)
