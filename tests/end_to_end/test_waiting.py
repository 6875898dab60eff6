"""Who is missing, and who declined. Parties are threads, over real TLS."""

import logging
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sottovoce.client import budget, decline, enrol, join
from sottovoce.client.keys.identity import IDENTITY
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.session import Session
from sottovoce.common.cli.main import main
from sottovoce.common.errors import Refusal, SottovoceError
from sottovoce.common.protocol import wire
from sottovoce.common.records import pack
from sottovoce.common.settings.network import Deadlines
from sottovoce.common.settings.plan import Plan
from sottovoce.server import admit, configure, owner_channel, serve
from sottovoce.server.stored_runs import StoredRun
from tests.end_to_end.test_joining import DEADLINES, Pair


@pytest.fixture
def said(caplog, monkeypatch):
    """A function that waits until a line has been logged."""
    caplog.set_level(logging.INFO, "sottovoce")
    monkeypatch.setattr(owner_channel, "_QUIET_JOINING", 0.05)
    monkeypatch.setattr(owner_channel, "_QUIET_ROUND", 0.05)

    def await_line(line):
        deadline = time.monotonic() + 60
        while line not in caplog.messages:
            assert time.monotonic() < deadline, caplog.text
            time.sleep(0.02)

    return await_line


def declines(pair, name):
    decline(pair.folder / name, federation=pair.home / "federation.toml", wait=30)


def test_everyone_sees_who_is_missing_until_it_declines(tmp_path, said, caplog):
    pair = Pair(tmp_path)
    with ThreadPoolExecutor() as threads:
        coordinator = threads.submit(serve, pair.home, deadlines=DEADLINES)
        owner = threads.submit(pair.join, "a", wait=30)
        said("Waiting for b to join")  # the coordinator's own line goes on to the time left
        assert "Waiting for b to join (" in caplog.text
        assert admit(pair.home) == pair.federation
        with pytest.raises(SottovoceError, match="in use by another"):
            admit(pair.home, remove=["b"])
        declines(pair, "b")
    assert "b declined this run" in str(coordinator.exception())
    assert "b declined this run" in str(owner.exception())
    assert budget(tmp_path / "a").runs == budget(tmp_path / "b").runs == ()


def test_a_waiting_owner_is_told_the_round(tmp_path, said, monkeypatch):
    pair, respond = Pair(tmp_path, Plan("bayes", validation=0, test=0)), Session.respond

    def slow_at_b(session, action, fields, node):
        if (session.identity.name, action) == ("b", wire.SUM):
            said("Waiting for b to answer round 1")
        return respond(session, action, fields, node)

    monkeypatch.setattr(Session, "respond", slow_at_b)
    assert pair.run().undelivered == ()


def test_a_run_that_allows_for_a_dropout_goes_on_without_one_who_declines(tmp_path):
    pair = Pair(tmp_path, Plan("bayes", validation=0, test=0, dropouts=1))
    pair.admit(enrol(tmp_path / "c", name="c"))
    with ThreadPoolExecutor() as threads:
        declined = threads.submit(declines, pair, "c")
        served = pair.run()
    declined.result()
    assert served.result.dropped == ("c",)
    assert not list(served.folder.glob("round-*-2"))  # no round was paid for twice


def with_a_third_owner(folder, dropouts):
    pair = Pair(folder, Plan("bayes", validation=0, test=0, dropouts=dropouts))
    pair.admit(enrol(folder / "c", name="c"), dealer="c")
    return pair


def test_an_owner_that_never_connects_is_a_dropout_and_gets_the_key_later(tmp_path):
    pair = with_a_third_owner(tmp_path, dropouts=1)
    with pair.joined() as owners:
        first = serve(pair.home, deadlines=Deadlines(4, 60))
    assert {owner.result().run for owner in owners} == {first.result.run}
    assert (first.result.dropped, first.undelivered) == (("c",), ())
    assert not list(first.folder.glob("round-*-2"))
    with pair.joined("abc") as owners:
        second = serve(pair.home, deadlines=DEADLINES).result
    assert (second.dropped, second.builds_on) == ((), (first.result.run,))
    assert owners[2].result().run == second.run


def test_an_owner_that_comes_too_late_is_told_so(tmp_path, said, monkeypatch):
    pair, respond = with_a_third_owner(tmp_path, dropouts=1), Session.respond
    greeted = threading.Event()

    def held_for_c(session, action, fields, node):
        if session.identity.name == "c":
            greeted.set()
        elif action == wire.SUM:
            assert greeted.wait(60)
        return respond(session, action, fields, node)

    monkeypatch.setattr(Session, "respond", held_for_c)
    with pair.joined(), ThreadPoolExecutor() as threads:
        coordinator = threads.submit(serve, pair.home, deadlines=Deadlines(4, 60))
        said("c did not join in time; going on with the others")
        with pytest.raises(SottovoceError, match="finished without this owner"):
            pair.join("c", wait=10)
    assert coordinator.result().result.dropped == ("c",)


def test_without_dropouts_those_who_waited_hear_who_stayed_away(tmp_path):
    pair = with_a_third_owner(tmp_path, dropouts=0)
    with pair.joined() as owners, pytest.raises(SottovoceError, match="c did not join in time"):
        serve(pair.home, deadlines=Deadlines(4, 60))
    assert all("c did not join in time" in str(owner.exception()) for owner in owners)


def test_those_who_waited_hear_that_an_owner_has_an_old_file(tmp_path):
    pair = Pair(tmp_path)
    old = {"federation": shutil.copy(pair.home / "federation.toml", tmp_path)}
    old["fingerprint"] = pair.federation.fingerprint()
    pair.federation = configure(pair.home, epsilon=2)
    with pair.joined("a") as (waiting,), ThreadPoolExecutor() as threads:
        stale = threads.submit(join, tmp_path / "b", wait=10, **old)
        with pytest.raises(SottovoceError, match="b did not join in time"):
            serve(pair.home, deadlines=Deadlines(4, 60))
    assert "ask it for the current one" in str(stale.exception())
    assert "b refused to join: it confirmed a different federation" in str(waiting.exception())


def test_a_change_says_what_it_does_to_a_model_that_an_owner_missed(tmp_path, capsys):
    pair = Pair(tmp_path, Plan("bayes", validation=0, test=0))
    run = pair.run().folder
    (run / "delivered-1").unlink()
    assert main(["admit", str(pair.home), str(enrol(tmp_path / "c", name="c"))]) == 0
    assert "Run 1's model has not reached b." in capsys.readouterr().err
    assert main(["serve", str(pair.home), "--deliver", "--round-deadline", "0.1"]) == 1
    assert str(run / "federation.toml") in capsys.readouterr().err
    configure(pair.home, address=pair.federation.address)
    with pytest.raises(SottovoceError, match="earlier certificate"):
        serve(pair.home, deliver=True)


def test_admitting_says_that_an_interrupted_run_is_lost(tmp_path, capsys):
    pair = Pair(tmp_path, Plan("bayes", validation=0, test=0))
    (pair.run().folder / "result.json").unlink()
    assert main(["admit", str(pair.home), "--dealer", "b"]) == 0
    assert "Run 1 was interrupted" in capsys.readouterr().err


def test_owners_who_connect_just_after_a_decline_hear_of_it(tmp_path):
    pair = with_a_third_owner(tmp_path, dropouts=0)
    with ThreadPoolExecutor() as threads:
        coordinator = threads.submit(serve, pair.home, deadlines=DEADLINES)
        declines(pair, "c")
        with pair.joined() as owners:
            pass
    for party in (coordinator, *owners):
        assert "c declined this run" in str(party.exception())


def test_owners_hear_of_a_crash_but_not_its_text(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("/a/private/path")

    pair = Pair(tmp_path, Plan("bayes", validation=0, test=0))
    monkeypatch.setattr(StoredRun, "keep", fail)
    with pair.joined() as owners, pytest.raises(OSError):
        serve(pair.home, deadlines=DEADLINES)
    for owner in owners:
        assert "it failed" in str(owner.exception()) and "private" not in str(owner.exception())


@pytest.mark.parametrize(
    "waiting", [wire.Waiting("\x1b[2J{0}", 1, (0,)), wire.Waiting(wire.SUM, 1, (-1, 2))]
)
def test_a_notice_can_only_point_into_the_roster(tmp_path, waiting):
    pair, site = Pair(tmp_path), Site(tmp_path / "a")
    session = Session(site, pair.federation, IDENTITY.read(site.identity), lambda _: None)
    with pytest.raises(Refusal, match="malformed"):
        session.respond(wire.WAIT, {"waiting": pack(waiting)}, 2)


def test_declining_fails_if_nobody_was_told(tmp_path):
    pair = Pair(tmp_path)
    with pytest.raises(SottovoceError, match="no answer from the coordinator"):
        decline(tmp_path / "a", federation=pair.home / "federation.toml", wait=0.1)
