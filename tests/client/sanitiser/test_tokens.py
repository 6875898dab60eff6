import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.sanitiser import vocabulary
from sottovoce.client.sanitiser.text import MARKUP, base_forms, stop_words, tokens_of
from sottovoce.common.features.spec import LEMMAS, STEMS, STOP_WORDS, Spec


def terms(text, **fields):
    spec = Spec(**{"ngrams": (1, 1), "weighting": "counts", **fields})
    return set(vocabulary([text], SharedKey(bytes(32)), spec).terms)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don’t buy it!<br /><BR>Awful", "don't buy it ! awful"),
        ("'quoted' well-made 10/10", "quoted well made 10 10"),
        ("fish &amp; chips &lt;3 this&nothing", "fish chips <3 this nothing"),
        ("ok:) ;-P note:done http://a", "ok :) ;-p note done http a"),
        ("STRASSE Straße ＦＵＬＬ ﬁne soft\xadware", "strasse strasse full fine software"),
        ("房间很好，wifi快", "房 间 很 好 , wifi 快"),
        ("ｽｰﾊﾟｰが好き。", "ス ー パ ー が 好 き 。"),
        ("ไม่ดี", "ไ ม่ ดี"),
        ("정말 좋아요", "정말 좋아요"),
        ("फ़िल्म अच्छी है।", "फ़िल्म अच्छी है ।"),
        ("\u200fجمـــيل جدًا؟", "جميل جدًا ؟"),
        ("good👍🏽❤️🇵🇪★", "good 👍 ❤ 🇵🇪 ★"),
        ("a\tb\r\nc\x85d\xa0e\u200bf", "a b c d e f"),
    ],
)
def test_tokens(text, expected):
    assert [token for token in tokens_of(text) if token not in MARKUP] == expected.split()


@given(st.text(st.characters(codec="utf-8", max_codepoint=0x3100)))
def test_composed_and_decomposed_texts_have_the_same_tokens(text):
    composed, decomposed = (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
    assert tokens_of(composed) == tokens_of(decomposed)


def test_turkish_capitals_match_their_small_letters():
    assert terms("İYİ KIRIK") == terms("iyi kırık")


def test_a_long_run_of_marks_is_cut_short():
    (token,) = tokens_of("x" + "\u0301\u0316" * 200_000)
    assert len(token) == 31


@pytest.mark.parametrize(
    ("text", "fields", "expected"),
    [
        ("This is not the best, isn't it", {"stop_words": True}, "not best , isn't"),
        ("No es el mejor", {"stop_words": True, "language": "spanish"}, "no mejor"),
        ("Das ist nicht gut", {"stop_words": True, "language": "german"}, "nicht gut"),
        ("loved loving loves", {"stem": True}, "love"),
        ("kitapları kitaplar", {"stem": True, "language": "turkish"}, "kitap"),
        ("mice were didn't", {"lemmatise": True}, "mouse be didn't"),
        ("tuvieron casas", {"lemmatise": True, "language": "spanish"}, "tener casa"),
        ("Bad", {"char_ngrams": (3, 4)}, "bad [_ba] [bad] [ad_] [_bad] [bad_]"),
        ("good, bad!", {"punctuation": False}, "good bad"),
    ],
)
def test_preprocessing(text, fields, expected):
    assert terms(text, **fields) == set(expected.split())


def test_pairs_reach_across_a_stop_word():
    assert terms("not the best", stop_words=True, ngrams=(2, 2)) == {"not best"}


def test_every_listed_language_is_in_its_library():
    from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

    assert set(LEMMAS.values()) <= set(SUPPORTED_LANGUAGES)
    assert all(base_forms(["x"], Spec(language=name, stem=True)) == ["x"] for name in STEMS)
    assert all(len(stop_words(name)) > 80 for name in STOP_WORDS)
