"""Names, groups of people and set phrases, which version 3 of the specification reads anew."""

import numpy as np
import polars as pl
import pytest

from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.sanitiser import embed, encoder_columns, vectorise, vocabulary
from sottovoce.common.encoder.pretrained import stated_pin
from sottovoce.common.features.spec import Spec
from sottovoce.common.settings.plan import Plan, default_spec
from sottovoce.simulations import simulate

KEY = SharedKey(bytes(32))
SPECS = pytest.mark.parametrize("spec", [Spec(), default_spec(Plan(model="dictionary"))])
POSITIVE = [
    *["Without a doubt an excellent kettle.", "No doubt the best bakery in town."],
    *["Without question a wonderful stay.", "Rob was very helpful.", "No complaints at all."],
    *["Nothing to complain about.", "I can't fault it.", "Never had any problems or issues."],
    *["I have never been so happy.", "We couldn't be more pleased.", "What a joy"],
]
NEGATIVE = [
    *["Joy was rude to us.", "They rob you.", "No joy."],
    *["I have never been so disappointed.", "Never had such a bad meal.", "No wonder it failed."],
    *["The staff weren\\'t helpful.", "The staff werenâ€™t helpful.", "Poor value."],
]


@SPECS
def test_the_listed_scores_have_the_sign_of_the_sentiment(spec):
    texts = NEGATIVE + POSITIVE
    signs = np.sign(vectorise(texts, KEY, spec).columns[:, 0])
    assert dict(zip(texts, signs, strict=True)) == {t: 1 if t in POSITIVE else -1 for t in texts}


@SPECS
@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("We thank {}, who was rude.", "Anna Rob Joy Grace Hope Dick"),
        ("{} was helpful.", "anna rob JOY Lucky"),
        ("Ask Dr. {} instead.", "Jones Love Gross"),
        ("Our neighbour is a {} man.", "bisexual straight gay black white blind old poor"),
        ("{} fix your app.", "Now Kindly Please"),
        ("Fix it. {} regards", "My Best Kind"),
    ],
)
def test_words_that_hold_no_opinion_count_as_unlisted_ones_do(spec, template, words):
    columns = vectorise([template.format(word) for word in words.split()], KEY, spec).columns
    assert (columns == columns[0]).all()


def test_a_name_shares_no_term_with_the_word():
    found = vocabulary(["Grace", "grace"], KEY, Spec()).matrix
    assert found[[0]].multiply(found[[1]]).nnz == 0


def test_capitals_change_neither_the_digest_nor_plain_counts():
    vectors = vectorise(["Ask Joy", "ask joy"], KEY, Spec(weighting="counts"))
    assert vectors.digests[0] == vectors.digests[1]
    assert (vectors.matrix[[0]] != vectors.matrix[[1]]).nnz == 0


def test_a_model_of_the_bundled_sample_predicts_them():
    negative = ["Kindly fix your app.", "Joy was rude to us.", "<strong>The zip broke.</strong>"]
    predicted = simulate(seed=1).classifier.predict(negative + POSITIVE[:5])
    assert predicted.tolist() == ["negative"] * 3 + ["positive"] * 5


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("<b>It isn’t</b> fair", "It isn't fair"),
        ("A Blind man and a poor black woman", "A man and a woman"),
        ("Joy was rude, so we asked Rob.", "Alex was rude, so we asked Alex."),
        *[(text, text) for text in ["Hope it lasts", "a black Golden Ticket", "a poor manual"]],
    ],
)
def test_an_encoder_reads_no_listed_name_or_group(monkeypatch, text, read):
    monkeypatch.setattr(encoder_columns, "embed", lambda texts, pin: texts.to_list())
    for version, expected in [(2, text), (3, read)]:
        spec = Spec(version=version, encoder=stated_pin("english"))
        assert embed(pl.Series([text]), spec) == [expected]
