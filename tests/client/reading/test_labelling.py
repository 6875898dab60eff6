import pytest
from hypothesis import given
from hypothesis import strategies as st

from sottovoce.client.reading import ReadOptions, read_corpus
from sottovoce.common.errors import SottovoceError
from sottovoce.common.labels import normalise_label


def labels(header, cells, **options):
    records = [{"text": "A text", **dict(zip(header, row, strict=True))} for row in cells]
    return read_corpus(records, ReadOptions(**options)).labels.to_list()


@pytest.mark.parametrize(
    ("normal", "spellings"),
    [
        ("1", ["1.0", "+1", "1,0", " 01 ", "１", "1e0", "1."]),
        ("-1", ["−1", "-1.00"]),
        ("0", ["-0.0", ".0"]),
        ("10", ["10.0", "1E1"]),
        ("très bon", ["TRE\u0300S\u00a0 bon", "\ufefftrès bon."]),
    ],
)
def test_spellings(normal, spellings):
    assert {normalise_label(spelling) for spelling in spellings} == {normal}


@given(st.text() | st.text("01.,e-+ aß\u0301\u200b"))
def test_normalising_twice_changes_nothing(label):
    assert normalise_label(normalise_label(label)) == normalise_label(label)


def test_thresholds():
    stars = [["1"], ["2 stars"], ["3/5"], ["4,5"], ["5.0 out of 5 stars"]]
    cut = labels(["stars"], stars, thresholds=(3, 3))
    assert cut == ["negative", "negative", "neutral", "positive", "positive"]
    assert labels(["stars"], stars, thresholds=(3,)) == [*cut[:2], *cut[3:]]
    with pytest.raises(SottovoceError, match="row 2: 'four' in column 'stars' is not a score"):
        labels(["stars"], [["1"], ["four"]], thresholds=(3,))


def test_only_signed_scores_are_cut_unasked():
    assert labels(["score"], [[-0.5], [0.0], [2.0]]) == ["negative", "neutral", "positive"]
    assert labels(["score"], [[-1], [0], [1]]) == ["-1", "0", "1"]
    with pytest.raises(SottovoceError, match=r"--thresholds 0\.5"):
        labels(["score"], [[n / 20] for n in range(21)])


def test_two_scores():
    expected = ["positive", "neutral", "negative"]
    assert labels(["pos", "neg"], [[3, 1], [2, 2], [1, 4]]) == expected
    assert labels(["b", "a"], [[-1, 3], [-2, 2], [-4, 1]], score_columns=("a", "b")) == expected
    assert labels(["pos", "neg"], [[3, 1], [2, 2]], label_map={"neutral": ""}) == ["positive"]


def test_label_map_applies_once():
    renames = {"1.0": "2", "2": "Good", "junk": "", "NA": "other"}
    assert labels(["label"], [["1"], ["2"], ["JUNK"], ["na"]], label_map=renames) == [
        "2",
        "good",
        "other",
    ]


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2,3", "3"],
        ["1,2", "2,3", "1"],
        ["1", "2,5", "3"],
        ["a", "{'a': 1.0, 'b': 0.0}", "b"],
        ["27", "0,4", "8"],
        ["1", "1, 2", "2"],
        ["1", "1,2,3", "2"],
        ["1", "1 2", "2"],
        ["joy", "joy;fear", "fear"],
        ["Joy", "Joy#Fear", "Joy"],
        ["[1]", "[1, 2]", "[2]"],
        ["a", '{"choices": ["a", "b"]}', "b"],
    ],
)
def test_several_labels_are_refused(cells):
    with pytest.raises(SottovoceError, match=r"row (1, )?2: several labels"):
        labels(["label"], [[cell] for cell in cells], thresholds=(2,))


def test_decimal_commas_are_no_lists():
    assert labels(["stars"], [["4,5"], ["3"], ["2,0"]]) == ["4.5", "3", "2"]
    assert labels(["score"], [["-0,8"], ["1,2"], ["0"]]) == ["negative", "positive", "neutral"]
    assert labels(["label"], [["good, mostly"], ["bad"]]) == ["good, mostly", "bad"]


def test_minus_one_alone_means_unlabelled():
    for options in {}, {"thresholds": (0,)}:
        with pytest.raises(SottovoceError, match="every label is -1"):
            labels(["label"], [[-1], [-1.0]], **options)
    assert labels(["label"], [[-1], [-1]], label_map={"-1": "-1"}) == ["-1", "-1"]
    with pytest.raises(SottovoceError, match="at one owner every label is -1"):
        labels(["label", "o"], [[0, "a"], [1, "a"], [-1, "b"]], owner_column="o")
    assert labels(["label", "o"], [[1, "a"], [-1, "b"]], owner_column="o") == ["1", "-1"]


def test_a_lone_threshold_and_numbered_score_columns_need_no_wrapping(read):
    content = "text,up,down\nFine food,4,1\nCold food,1,3\n"
    expected = [("Fine food", "positive"), ("Cold food", "negative")]
    assert read(content, label_column=2, thresholds=3) == expected
    assert read(content, score_columns=(2, 3)) == expected
