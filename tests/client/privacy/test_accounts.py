"""Each document pays for the runs that it is in, and for no others."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from sottovoce.client import budget, enrol
from sottovoce.client.privacy.documents import DOCUMENTS, Documents
from sottovoce.client.privacy.layout import Site
from sottovoce.client.privacy.owner import Owner
from sottovoce.client.privacy.policy import Policy
from sottovoce.client.privacy.provenance import Counts
from sottovoce.client.site.loading import admission_of
from sottovoce.common.accounting import epsilon_of, rho_of
from sottovoce.common.errors import Code, Refusal
from sottovoce.common.features.spec import Spec
from tests.federations import KEY, SPEC, answer, documents_of, make_owners, request_for, reviews

RUN_RHO = rho_of(3, 1e-6)
TWO_RUNS = Policy(epsilon_total=epsilon_of(2.5 * RUN_RHO, 1e-6))


def table_of(rows, unit="document"):
    """Rows are texts, or (text, author)."""
    rows = [(row, "") if isinstance(row, str) else row for row in rows]
    table = pl.DataFrame(rows, {"text": pl.String, "author": pl.String}, orient="row")
    table = table.with_columns(pl.lit(0, pl.Int64).alias("class"), row=pl.int_range(pl.len()))
    return Documents(table if unit == "author" else table.drop("author"))


class History:
    """One site, which answers one request of nearly the whole budget in each run."""

    def __init__(self, folder):
        first = make_owners(Path(folder), 2, policy=TWO_RUNS, spec=Spec(positions=8), documents=2)[
            0
        ]
        self.site, self.federation, self.count = first.site, first.federation, 0

    def terms(self, unit):
        return replace(self.federation, plan=replace(self.federation.plan, unit=unit))

    def run(self, rows, unit="document", rho=0.98 * RUN_RHO):
        """The rows that took part."""
        self.count += 1
        self.owner = Owner(self.site, self.terms(unit), KEY, table_of(rows, unit))
        answer(self.owner, request_for(owners=2, run=f"{self.count:032x}", rho=rho))
        stored = Documents.load(DOCUMENTS.read(self.site.runs()[-1].documents))
        return [rows[number] for number in stored.table["row"]]


months = st.lists(st.lists(st.sampled_from(["a", "b", "c", "C ", "d e"]), max_size=6), max_size=6)


@settings(max_examples=30)
@given(months, st.data())
def test_adding_a_document_changes_no_others_participation(history, data):
    copies = [data.draw(st.integers(0, 2)) for _ in history]
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        without, with_it, runs = History(one), History(other), {}
        for rows, count in zip(history, copies, strict=True):
            taken = without.run(rows)
            assert [r for r in with_it.run(["new"] * count + rows) if r != "new"] == taken
            # By hand: a text, however it is spelt, is in its first two runs and no more.
            assert taken == [row for row in rows if runs.get(row.lower().strip(), 0) < 2]
            for text in {row.lower().strip() for row in taken}:
                runs[text] = runs.get(text, 0) + 1


def test_an_author_retires_whole_and_takes_no_namesakes_text_with_them(tmp_path):
    history = History(tmp_path)
    history.run([("great", "p")], "author")
    history.run([("other", "p"), ("great", "p")], "author")
    assert history.run([("newer", "p"), ("great", "q")], "author") == [("great", "q")]


@pytest.mark.parametrize("units", [("document", "author"), ("author", "document")])
def test_a_change_of_unit_forgets_nothing(tmp_path, units):
    history, old, new = History(tmp_path), ("old", "p"), ("new", "q")
    assert [history.run([old], unit) for unit in units] == [[old], [old]]
    assert history.run([old, new], units[1]) == [new]


def test_a_text_from_two_authors_has_paid_four_times(tmp_path):
    history = History(tmp_path)
    history.run([("same", "p"), ("same", "q"), ("own", "q")], "author")
    assert history.run(["same", "own"]) == ["own"]
    assert budget(history.site.path).epsilon_repeated == pytest.approx(6.5, abs=0.05)


def test_a_run_cannot_go_on_once_a_later_one_has_drawn_on_its_documents(tmp_path):
    history = History(tmp_path)
    for _ in range(3):
        history.run(["a"], rho=0.1 * RUN_RHO)
    with pytest.raises(Refusal) as refusal:
        answer(history.owner, request_for(owners=2, run=f"{1:032x}", round=2))
    assert refusal.value.code == Code.TOTAL_BUDGET
    answer(history.owner, request_for(owners=2, run=f"{3:032x}", round=2))


def test_a_run_whose_documents_are_unknown_is_charged_to_all(tmp_path):
    history = History(tmp_path)
    history.run(["a"])
    history.site.runs()[0].documents.unlink()
    assert [history.run(["b"]), history.run(["b"])] == [["b"], []]


def test_a_successor_knows_the_documents_and_charges_lost_runs_to_all(tmp_path):
    history = History(tmp_path)
    history.run(["a", "b"])
    assert budget(history.site.path).runs_left == {1: 2}
    enrol(tmp_path / "new", name="new", restore=history.site.path, spent=[3])
    admission = admission_of(Site(tmp_path / "new"), history.federation, table_of([*"acc"]))
    assert admission.counts == Counts(new=1, reused=0, retired=1, copies=1)
    state = budget(tmp_path / "new")
    assert (state.runs_left, state.runs_for_new) == ({0: 2}, 1)


@pytest.mark.parametrize("rows", [[], [5], [2999, 7, 7, 0], range(0, 3000, 2)])
def test_tokens_that_the_accounts_made_give_the_same_vectors(rows):
    plain, rows = documents_of(reviews(3000)), np.array(rows, np.int64)
    shared = Documents(plain.table, plain.tokenised())
    one, other = (documents.take(rows).vectorise(KEY, SPEC) for documents in (plain, shared))
    assert (one.matrix != other.matrix).nnz == 0
    assert np.array_equal(one.columns, other.columns) and np.array_equal(one.digests, other.digests)
