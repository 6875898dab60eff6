import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

from sottovoce.client.keys.identity import Identity
from sottovoce.client.privacy.masks import Masks, neighbours
from sottovoce.common.limits import MAX_OWNER_DOCUMENTS, MAX_OWNERS
from sottovoce.common.protocol.fixed_point import MAX_SCALE, from_residues, to_grid, to_residues
from sottovoce.common.settings.federation import Federation
from sottovoce.common.settings.plan import Plan
from tests.federations import LABELS, SPEC, added

IDENTITIES = [Identity(f"owner-{n}", bytes([n]) * 32) for n in range(14)]
FEDERATION = Federation("test", LABELS, SPEC, Plan(), tuple(i.member() for i in IDENTITIES))
cohorts = st.sets(st.integers(0, 13), min_size=2).map(lambda places: tuple(sorted(places)))


def masked(place, values, cohort, *, width=4, digest=b"d", federation=FEDERATION, key="key"):
    words = to_residues(values, width)
    Masks(IDENTITIES[place], federation, key).add(words, cohort, digest)
    return words


@given(cohorts, st.sampled_from([4, 8]), st.integers(0, 3))
def test_masks_cancel_exactly(cohort, width, colluders):
    federation = replace(FEDERATION, plan=Plan(colluders=colluders))
    values = np.random.default_rng(0).integers(-(10**8), 10**8, (14, 9))
    total = added(
        [masked(p, values[p], cohort, width=width, federation=federation) for p in cohort]
    )
    assert total[-1] == 0
    assert (from_residues(total) == values[list(cohort)].sum(axis=0)).all()


@pytest.mark.parametrize("width", [4, 8])
def test_one_message_looks_uniform(width):
    message = masked(1, np.zeros(200_000, np.int64), (0, 1, 2), width=width)
    for lane in message.view(np.uint8).reshape(-1, width).T:
        assert stats.chisquare(np.bincount(lane, minlength=256)).pvalue > 1e-4
    assert len(np.unique(message)) > 0.999 * len(message)


@pytest.mark.parametrize(
    "difference",
    [{"digest": b"other"}, {"key": "other"}, {"federation": replace(FEDERATION, id="other")}],
)
def test_owners_who_were_told_different_things_give_garbage(difference):
    zeros, cohort = np.zeros(5000, np.int64), (0, 1, 2)
    total = added([masked(p, zeros, cohort, **(difference if p == 2 else {})) for p in cohort])
    assert total[-1] != 0
    assert stats.kstest(total / 2**32, "uniform").pvalue > 1e-4


@given(cohorts, st.integers(0, 3))
def test_honest_owners_stay_connected_without_any_colluders(cohort, colluders):
    graph = {place: neighbours(place, cohort, colluders) for place in cohort}
    assert all(place in graph[other] for place in cohort for other in graph[place])
    for removed in itertools.combinations(cohort, min(colluders, len(cohort) - 1)):
        honest = set(cohort) - set(removed)
        reached = {min(honest)}
        for _ in honest:
            reached |= {other for place in reached for other in graph[place]} & honest
        assert reached == honest


def test_the_largest_allowed_values_do_not_overflow():
    extreme = to_grid(np.array([1.0, -1.0]) * MAX_OWNER_DOCUMENTS, MAX_SCALE)
    total = added([to_residues(extreme, 8)] * MAX_OWNERS)
    largest = MAX_OWNERS * MAX_OWNER_DOCUMENTS * MAX_SCALE
    assert from_residues(total).tolist() == [largest, -largest]


def test_a_disguised_copy_of_a_public_key_cannot_cancel_an_owners_masks():
    first, victim, colluder = FEDERATION.roster[:3]
    # X25519 ignores the top bit, so this key agrees on the same secret as the first owner's.
    copy = first.exchange_key[:-1] + bytes([first.exchange_key[-1] | 0x80])
    federation = replace(FEDERATION, roster=(first, victim, replace(colluder, exchange_key=copy)))
    assert masked(1, np.zeros(100, np.int64), (0, 1, 2), federation=federation).all()
