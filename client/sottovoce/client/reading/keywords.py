"""The words and shapes by which columns and labels are recognised, and how messages show them."""

import re

from sottovoce.common.labels import normalise_label


def _names(names: str) -> frozenset[str]:
    return frozenset(map(normalise_label, names.split()))


TEXT_NAMES = _names("""
    text texts review reviews sentence sentences comment comments tweet tweets body content message
    feedback document documents phrase utterance verbatim post response
    texto texte testo tekst comentario comentário commentaire commento kommentar reseña avis
    recensione rezension opinión yorum текст отзыв 文本 评论 内容 本文 テキスト レビュー
""")
LABEL_NAMES = _names("""
    label labels sentiment polarity emotion
    etiqueta étiquette etichetta sentimiento sentimento polaridad polarité stimmung duygu
    метка тональность 标签 情感 ラベル 感情
""")
# These name a label only if nothing better does: an airline's reviews have a class too.
WEAK_LABEL_NAMES = _names("class target rating stars star score overall clase classe klasse")
# A word that makes a name describe something else, as in review_id or sentiment_confidence.
OTHER_NAMES = _names("""
    id index date time timestamp created url title length count confidence probability reason
    author user username name owner shop store source domain product country language lang
    split type version
""")
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "-", "?"}) | _names(
    "#value! #ref! #name? #div/0! #num! #null! #error!"
)
POLARITIES = {
    "positive": _names("positive pos positivo positiva positif positiv good +"),
    "negative": _names("negative neg negativo negativa négatif negatif negativ bad"),
    "neutral": _names("neutral neu neutro neutra neutre"),
}
SENTIMENTS = frozenset[str]().union(*POLARITIES.values())

_FIGURE = re.compile(r"[-+−]?[.,]?\d[\d.,:/ TZ+eE-]*")


def is_figure(cell: str) -> bool:
    """Whether a cell is a number, a date or a time."""
    return bool(_FIGURE.fullmatch(cell))


def name_words(name: str) -> list[str]:
    """The words of a column's name: reviewText, Review text and review_text give the same."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])| \(\d+\)$", " ", name[:200])
    return re.findall(r"[^\W_]+", normalise_label(spaced))


def count_words(cell: str) -> float:
    """Roughly, with two characters to a word in Chinese, Japanese and Thai."""
    start = cell[:200]
    return max(len(start.split()), len(re.findall("[\u0e00-\u0eff\u3040-\u9fff]", start)) / 2)


def quoted(value: str) -> str:
    """A label or a column's name for a message, unless it is long enough to be a document."""
    return repr(value) if len(value) <= 40 and count_words(value) <= 4 else "(a long value)"
