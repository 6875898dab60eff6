"""What an owner has spent, run by run, and the signed head of each transcript."""

from pathlib import Path

from sottovoce.client.keys.identity import Identity
from sottovoce.common.errors import SottovoceError
from sottovoce.common.records import Record, pack, unpack
from sottovoce.common.settings.plan import SPLITS, Split
from sottovoce.common.settings.signatures import is_signed
from sottovoce.common.storage.formats import Format


class Charge(Record, frozen=True):
    """The cost of one reply. An exact reply's ρ is infinite."""

    split: Split
    rho: float


class Account(Record, frozen=True):
    """One run: a charge for each entry of its transcript, and the hash chain's head."""

    charges: tuple[Charge, ...] = ()
    head: bytes = b""

    @property
    def exact(self) -> bool:
        return any(charge.rho == float("inf") for charge in self.charges)

    def rho(self, split: Split = "train", extra: float = 0.0) -> float:
        """What the run's noised replies cost, were `extra` also charged to `split`.

        Within a run each document stays in one split, so the dearest split sets the cost.
        """
        spent = dict.fromkeys(SPLITS, 0.0)
        for charge in (*self.charges, Charge(split, extra)):
            if charge.rho < float("inf"):
                spent[charge.split] += charge.rho
        return max(spent.values())


class Ledger(Record, frozen=True):
    """Accounts by run, oldest first. `carried` is the ρ of runs whose records were lost."""

    runs: dict[str, Account]
    carried: tuple[float, ...] = ()

    @property
    def exact(self) -> bool:
        """Whether an exact run has left what was spent unbounded."""
        return float("inf") in self.carried or any(account.exact for account in self.runs.values())

    def rho(self, without: str = "") -> float:
        """What the noised replies cost. Runs add up, as a document's split can differ in each."""
        lost = sum(rho for rho in self.carried if rho < float("inf"))
        return lost + sum(account.rho() for run, account in self.runs.items() if run != without)

    def with_account(self, run: str, account: Account) -> "Ledger":
        return Ledger({**self.runs, run: account}, self.carried)


class _SignedLedger(Record, frozen=True):
    ledger: bytes
    signature: bytes


_LEDGER = Format("ledger", _SignedLedger, private=True)


def write_ledger(path: Path, ledger: Ledger, identity: Identity, *, durable: bool = True) -> None:
    packed = pack(ledger)
    _LEDGER.write(path, _SignedLedger(packed, identity.sign("ledger", packed)), durable=durable)


def read_ledger(path: Path, identity: Identity) -> Ledger:
    signed = _LEDGER.read(path)
    public_key = identity.signing_key().public_key().public_bytes_raw()
    if not is_signed(public_key, signed.signature, "ledger", signed.ledger):
        raise SottovoceError(f"{path} was edited, or was signed by another owner")
    return unpack(signed.ledger, Ledger)
