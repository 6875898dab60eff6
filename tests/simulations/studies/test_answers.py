import pytest

from sottovoce.simulations.studies.measurements import Measurement
from sottovoce.simulations.studies.results import choice_for, joining_for


def gains(exact, *private):
    """An owner's rows, from each gain's interval; ε runs 1, 2, 3..."""
    base = {"experiment": "epsilon", "owner": "a"}
    ways = [("exact", None, exact), *(("private", n + 1.0, g) for n, g in enumerate(private))]
    risks = zip((1.0, 2.0, 3.0, 4.0), (0.5, 0.6, 0.7, 0.9), strict=True)
    return [
        Measurement(**base, training="alone", measure="classes", value=2),
        *(
            Measurement("epsilon", epsilon=at, measure="membership_auc", value=auc)
            for at, auc in risks
        ),
        *(Measurement(**base, training=way, measure="accuracy") for way in ("alone", "pooled")),
        *(
            Measurement(
                **base,
                training=way,
                epsilon=epsilon,
                measure="gain",
                low=low,
                high=high,
                documents=99,
            )
            for way, epsilon, (low, high) in ways
        ),
    ]


UP, FLAT, DOWN, WIDE = (0.01, 0.05), (-0.02, 0.02), (-0.05, -0.01), (-0.2, 0.2)


@pytest.mark.parametrize(
    ("rows", "answer"),
    [
        (gains(UP, DOWN, UP, UP), "Yes, from ε = 2"),
        (gains(UP, UP, FLAT, UP), "Yes, from ε = 3"),
        (gains(UP, DOWN, DOWN, FLAT, UP), "From ε = 4, at high risk"),
        (gains(UP, UP, DOWN, FLAT), "Only without noise"),
        (gains(FLAT, DOWN, FLAT), "No clear gain"),
        (gains(FLAT, DOWN, DOWN), "No"),
        (gains(FLAT, DOWN, DOWN, DOWN, FLAT), "No"),
        (gains(WIDE, WIDE), "Too few documents to tell"),
    ],
)
def test_an_owners_answer_follows_the_intervals(rows, answer):
    assert joining_for(rows, "a").answer == answer


@pytest.mark.parametrize(
    ("changes", "size", "enough"),
    [((-0.2, -0.005, 0.0), 20, True), ((0.0, -0.03, 0.0), 30, True), ((0, 0, -0.02), 30, False)],
)
def test_the_chosen_m_is_the_smallest_from_which_little_is_lost(changes, size, enough):
    rows = [
        Measurement("sweep", "c", "bayes", measure="accuracy", value=0.8, documents=9000),
        Measurement("sweep", "c", "forest", measure="accuracy", value=0.9, documents=2000),
    ]
    for positions, change in zip((10, 20, 30), changes, strict=True):
        for measure in ("accuracy_change", "accuracy", "paper_disclosure_risk", "keyless_relink"):
            rows.append(
                Measurement("sweep", "c", "bayes", positions, 1, measure=measure, value=change)
            )
    choice = choice_for(rows, "c", hashes_matter=False)
    assert (choice.classifier, choice.positions, choice.enough) == ("bayes", size, enough)
