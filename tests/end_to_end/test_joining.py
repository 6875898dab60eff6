"""What an owner checks before it sends anything. Parties are threads, over real TLS."""

import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from benchmarks.loopback import free_port
from sottovoce.client import budget, enrol, join, prepare
from sottovoce.client.keys.shared_key import keygen
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.policy import Policy
from sottovoce.client.reading import ReadOptions
from sottovoce.common.accounting import epsilon_of, rho_of
from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.spec import Spec
from sottovoce.common.protocol import wire
from sottovoce.common.protocol.fixed_point import residue_type
from sottovoce.common.protocol.request import Query, Request
from sottovoce.common.records import pack
from sottovoce.common.results.attempt import ATTEMPT
from sottovoce.common.settings.card import node_key_pem
from sottovoce.common.settings.network import Deadlines, parse_address
from sottovoce.common.settings.plan import Plan
from sottovoce.server import admit, init, serve
from sottovoce.server.owner_channel import OwnerChannel
from sottovoce.server.transport.fleet import fleet

NAMES = ("a", "b")
DEADLINES = Deadlines(60, 60)


class Pair:
    """A coordinator and two owners. One author wrote 900 of each owner's 1,000 documents."""

    def __init__(self, folder, plan=None, policy=None):
        self.folder, self.home, self.file = folder, folder / "fed", folder / "reviews.csv"
        rows = [
            f"{('awful', 'great')[n % 2]} visit {n},{('bad', 'good')[n % 2]},user{max(n, 899)}"
            for n in range(1000)
        ]
        self.file.write_text("\n".join(["text,label,user", *rows]))
        address, spec = f"127.0.0.1:{free_port()}", Spec(positions=2**10, lexicon=False)
        init(self.home, labels=["good", "bad"], address=address, plan=plan, spec=spec)
        self.admit(*(enrol(folder / name, name=name, policy=policy) for name in NAMES))

    def admit(self, *cards, **changes):
        self.federation = admit(self.home, *cards, **changes)

    def join(self, name, how=join, **changes):
        options = {"fingerprint": self.federation.fingerprint()} | changes
        return how(
            self.folder / name, self.file, federation=self.home / "federation.toml", **options
        )

    @contextmanager
    def joined(self, names=NAMES, **changes):
        with ThreadPoolExecutor() as threads:
            yield [threads.submit(self.join, name, wait=10, **changes) for name in names]

    def run(self, **changes):
        with self.joined(**changes) as owners:
            served = serve(self.home, deadlines=DEADLINES)
        assert [owner.result().test for owner in owners] == [served.result.test] * 2
        return served

    @contextmanager
    def rogue_coordinator(self):
        """Yield a function that sends both owners a request of the test's own making."""
        keys = [node_key_pem(member) for member in self.federation.roster]
        address = parse_address(self.federation.address)
        with fleet(address, self.home / "server.pem", keys, reply_bytes=2**20) as grid:
            link = OwnerChannel(grid, self.federation, DEADLINES, "1" * 32)
            link.greet()

            def ask(run, sigma):
                request = Request(run * 32, 1, 1, (0, 1), Query("counts"), b"", 1000, 8, sigma)
                fields = dict.fromkeys((0, 1), {"request": pack(request), "view": b""})  # noqa: RUF024
                return list(link.exchange(wire.SUM, fields, optional=True))

            yield ask


@pytest.mark.parametrize(
    ("plan", "policy", "message"),
    [
        (Plan(epsilon=3.1), None, "epsilon_per_run is 3"),
        (Plan(delta=1e-3), None, "epsilon_per_run is 3"),
        (Plan(exact=True, colluders=0), None, "allow_exact is false; .* colluders is 1"),
        (None, Policy(unit="author"), "unit is author"),
        (None, Policy(smallest_cohort=3), "smallest_cohort is 3"),
        (Plan(unit="author"), None, "--author-column"),
    ],
)
def test_terms_beyond_the_policy_are_refused_before_connecting(tmp_path, plan, policy, message):
    with pytest.raises(SottovoceError, match=message):
        Pair(tmp_path, plan, policy).join("a", wait=0.1)


@pytest.mark.parametrize(("sigma", "message"), [(100.0, "past the ε"), (0.0, "exact run")])
def test_a_request_beyond_the_policy_gets_no_update(tmp_path, sigma, message):
    pair = Pair(tmp_path)
    with pair.joined() as owners, pair.rogue_coordinator() as ask:
        assert ask("1", sigma) == []
    for name, owner in zip(NAMES, owners, strict=True):
        assert message in str(owner.exception())
        assert budget(tmp_path / name).runs == ()


def test_one_join_pays_for_one_run(tmp_path):
    pair = Pair(tmp_path)
    with pair.joined() as owners, pair.rogue_coordinator() as ask:
        assert (len(ask("1", 1e4)), len(ask("2", 1e4))) == (2, 0)
    assert "begun another run" in str(owners[0].exception())


def test_a_second_run_reuses_the_pin_and_the_key_and_spends_a_tenth_of_what_is_left(tmp_path):
    pair = Pair(tmp_path, policy=Policy(epsilon_total=5))
    first, second = pair.run(), pair.run(fingerprint=None)
    assert first.result.run != second.result.run
    runs = Site(tmp_path / "b").runs()
    assert runs[0].key.read_bytes() == runs[1].key.read_bytes()
    rho = 0.9 * rho_of(3, 1e-6) + rho_of(5, 1e-6) / 10
    assert budget(tmp_path / "b").epsilon_spent == pytest.approx(epsilon_of(rho, 1e-6), abs=0.001)
    for secret in [pair.home / "server.pem", *tmp_path.rglob("*.key")]:
        assert stat.S_IMODE(secret.stat().st_mode) == 0o600


def test_an_author_counts_once_however_much_they_wrote(tmp_path):
    plan = Plan(unit="author", epsilon=200, validation=0, test=0)
    pair = Pair(tmp_path, plan, Policy(epsilon_per_run=200, epsilon_total=200, unit="author"))
    served = pair.run(options=ReadOptions(author_column="user"))
    counts = ATTEMPT.read(served.folder / "round-001-1")
    size = residue_type(counts.width)().itemsize
    total = sum(memoryview(counts.total).cast("q" if size == 8 else "i")) / counts.scale
    assert total == pytest.approx(2 * 101, abs=15)  # authors, where there are 2,000 documents


def test_an_author_column_is_not_silently_ignored(tmp_path):
    with pytest.raises(SottovoceError, match="would protect nobody"):
        Pair(tmp_path).join("a", prepare, options=ReadOptions(author_column="user"))


def test_a_roster_needs_confirming_and_so_does_each_change(tmp_path):
    pair = Pair(tmp_path)
    with pytest.raises(SottovoceError, match="not confirmed"):
        pair.join("a", prepare, fingerprint=None)
    old = pair.federation.fingerprint()
    pair.join("a", prepare, fingerprint=lambda: f" {old[:8].upper()} {old[8:]}\n")
    card = enrol(tmp_path / "c", name="c")
    with pytest.raises(SottovoceError, match="is not on the roster"):
        pair.join("c", prepare)
    pair.admit(card)
    for answer in (None, old, pair.federation.fingerprint()[:8]):
        with pytest.raises(SottovoceError, match=r"has changed since .*\(c added\)"):
            pair.join("a", prepare, fingerprint=answer)


def test_a_key_that_was_replaced_is_never_dealt_again(tmp_path):
    pair, key = Pair(tmp_path), tmp_path / "key"
    keygen(key)
    pair.join("a", prepare, key=key)
    pair.admit(enrol(tmp_path / "c", name="c"), remove=["b"])
    pair.join("a", prepare, key=key)
    pair.admit(new_key=True)
    with pytest.raises(SottovoceError, match="every owner on that roster knows it"):
        pair.join("a", prepare, key=key)


def test_a_copy_of_a_site_is_refused_and_its_successor_carries_the_budget(tmp_path):
    pair, site, backup = Pair(tmp_path), tmp_path / "a", tmp_path / "backup"
    pair.run()
    shutil.copytree(site, backup)
    pair.run()
    shutil.copytree(backup, site, dirs_exist_ok=True)
    for copy in ("a", "backup"):
        with pytest.raises(SottovoceError, match="is a copy"):
            pair.join(copy, prepare)
    with pytest.raises(SottovoceError, match="--spent"):
        enrol(tmp_path / "a2", name="a", restore=backup)
    card = enrol(tmp_path / "a2", name="a", restore=backup, spent=[3])
    assert budget(tmp_path / "a2").epsilon_spent == pytest.approx(
        4.408, abs=0.001
    )  # two whole runs
    with pytest.raises(SottovoceError, match="another owner called a"):
        pair.admit(card)


def test_a_moved_site_goes_on_and_a_replaced_one_is_retired(tmp_path):
    pair = Pair(tmp_path)
    shutil.copytree(tmp_path / "a", tmp_path / "moved")
    pair.join("moved", prepare, moved=True)
    pair.join("moved", prepare)
    enrol(tmp_path / "b2", name="b", restore=tmp_path / "b", spent=[float("inf")])
    assert budget(tmp_path / "b2").unbounded
    with pytest.raises(SottovoceError, match="is a copy"):
        pair.join("b", prepare)


def test_admitting_is_repeatable_and_refuses_a_changed_card(tmp_path):
    pair, card = Pair(tmp_path), tmp_path / "a" / "a.card"
    assert admit(pair.home, card) == pair.federation
    rekeyed = admit(pair.home, new_key=True)
    assert rekeyed != pair.federation == replace(rekeyed, id=pair.federation.id)
    card.write_text(card.read_text().replace('name = "a"', 'name = "z"'))
    with pytest.raises(SottovoceError, match="changed after it was made"):
        admit(pair.home, card, remove=["b"])
    assert admit(pair.home) == rekeyed
    for again in (
        lambda: enrol(tmp_path / "a", name="a"),
        lambda: init(pair.home, labels=["x", "y"], address="localhost:1"),
    ):
        with pytest.raises(SottovoceError, match="already exists"):
            again()
