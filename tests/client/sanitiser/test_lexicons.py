import numpy as np
import pytest
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.sanitiser import lexicon, vectorise, vocabulary
from sottovoce.client.sanitiser.lexicons import adjective_lexicon, emoji_lexicon
from sottovoce.common.features.spec import Spec

KEY = SharedKey(bytes(32))


def test_the_lexicon_is_vaders():
    theirs, ours = SentimentIntensityAnalyzer().lexicon, lexicon()
    assert len(ours) > 7000 and ":)" in ours and "fed up" not in ours
    assert all(theirs[word] == ours[word] for word in ours if word.isalpha() and word in theirs)


def test_emoji_and_adverbs_take_their_words_polarity():
    assert emoji_lexicon()["😠"] == lexicon()["angry"]
    adjectives = adjective_lexicon()
    assert adjectives["terribly"] == adjectives["terrible"] == -4


@pytest.mark.parametrize(
    ("text", "sign"),
    [
        ("good", 1),
        ("not very good", -1),
        ("it is n't good", -1),
        ("not cheap, good", 1),
        ("not one of the many good", 1),
        ("good but boring", -1),
        ("boring but good", 1),
        ("😠", -1),
        ("a table", 0),
    ],
)
def test_the_first_column_has_the_sign_of_the_sentiment(text, sign):
    # The neighbours end in a negator and start with a contrast, and neither may reach across.
    columns = vectorise(["not", text, "but"], KEY, Spec()).columns
    assert np.sign(columns[1, 0]) == sign


def test_columns_stay_bounded_however_long_the_document():
    texts = [f"{words} " * 50_000 for words in ("great", "not great", "awful but", "would if")]
    columns = vectorise(texts, KEY, Spec()).columns
    assert columns.shape == (4, 5) and abs(columns).max() == 2


def test_emphasis_by_hand():
    found = vocabulary(["It is not great, waiter"], KEY, Spec(weighting="emphasis"))
    assert dict(zip(found.terms, found.matrix.toarray()[0] * 16, strict=True)) == {
        **{"it": 4, "is": 4, "not": 24, "great": 8, "(not) great": 18, ",": 4},
        **{"waiter": 16, "waite-": 10, "is not": 17, "not great": 17, "great ,": 8, ", waiter": 7},
        **{"(edge) it": 7, "waiter (edge)": 11},
    }
