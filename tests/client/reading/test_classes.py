import pytest

from sottovoce.client.reading import read_corpus
from sottovoce.client.reading.classes import agree_labels, class_indices
from sottovoce.common.errors import SottovoceError


def owner(counts):
    return read_corpus([("A text", label) for label, n in counts.items() for _ in range(n)])


def test_class_indices():
    corpus = owner({"b": 2, "a": 1, "c": 2})
    assert class_indices(corpus, ["c", "b", "a", "d"]).tolist() == [1, 1, 2, 0, 0]
    with pytest.raises(SottovoceError, match=r"'c' \(2 documents, first in row 4\).*--label-map"):
        class_indices(corpus, ["a", "b"])


@pytest.mark.parametrize(
    "owners",
    [
        [{"positive": 9}, {"negative": 9}],
        [{"0": 9}, {"1": 9}, {"2": 9}],
        [{"positive": 9}, {"negative": 9, "neutral": 9}],
        [{"joy": 30, "anger": 30}, {"joy": 30, "fear": 30}],
        [{"happy": 90, "unhappy": 9}],
        [{"positive": 1, "negative": 1}],
    ],
)
def test_agreement(owners):
    assert agree_labels([*map(owner, owners)]) == tuple(sorted(set().union(*owners)))


@pytest.mark.parametrize(
    ("owners", "message"),
    [
        ([{"a": 5}, {"a": 5}], "at least two classes"),
        ([{str(n): 2} for n in range(65)], "limit is 64"),
        ([{"positive": 9, "negative": 9, "postive": 2}], r"'postive' \(2 documents.*--labels"),
        ([{"a": 9, "b": 9, "label": 3}], r"'label' \(3 documents"),
        ([{"a": 9, "b": 9}, {"a": 9, "z": 1}], r"'z' \(1 document, first in row 10\)"),
        ([{"0": 9, "1": 9}, {"negative": 9, "positive": 9}], "spell"),
        ([{"1": 9}, {"negative": 9, "positive": 9}], "spell"),
        ([{"0": 20, "1": 20}, {"-1": 20, "1": 20}], "spell"),
        ([{"pos": 9, "neutral": 9}, {"positive": 9, "neutral": 9}], "spell"),
        ([{"yes": 9, "no": 9}, {"liked": 9, "disliked": 9}], "spell"),
    ],
)
def test_disagreement(owners, message):
    with pytest.raises(SottovoceError, match=message):
        agree_labels([*map(owner, owners)])


@pytest.mark.parametrize("rarest", [39, 1])
def test_a_rare_class_among_many_is_no_mistake(rarest):
    counts = dict.fromkeys("abcdefghijklmnopqrst", 1300) | {"grief": rarest}
    assert "grief" in agree_labels([owner(counts)])
