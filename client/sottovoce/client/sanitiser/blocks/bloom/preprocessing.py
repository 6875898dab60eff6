"""Stop words, stems and lemmas. Each library loads only when a spec asks for it."""

from functools import cache

from sottovoce.client.sanitiser.rules.text import normalise
from sottovoce.common.features.languages import LEMMAS, STOP_WORDS
from sottovoce.common.features.spec import Spec

# Words on the stop lists that carry sentiment, nearly all of them negations.
_KEPT = {
    "danish": "ej ikke ingen intet uden",
    "dutch": "geen niet niets zonder",
    "english": "against no nor not t ain aren couldn didn doesn don hadn hasn haven isn mightn "
    "mustn needn shan shouldn wasn weren won wouldn",
    "french": "n ne pas",
    "german": "kein keine keinem keinen keiner keines nicht nichts ohne",
    "italian": "non",
    "norwegian": "ikke ikkje ingen ingi inkje uten",
    "portuguese": "nem não sem",
    "russian": "без лучше не нельзя нет ни никогда ничего хорошо",
    "spanish": "nada ni no poco sin",
    "swedish": "ej icke ingen inte utan",
    "turkish": "değil hiç hiçbir hiçbiri",
}


@cache
def stop_words(language: str) -> frozenset[str]:
    # The packages made for stop words have long lists, which include "good" and "best".
    from bm25s import stopwords

    listed = map(normalise, getattr(stopwords, f"STOPWORDS_{STOP_WORDS[language]}"))
    kept = _KEPT[language].split()
    return frozenset(word for word in listed if word not in kept and not word.endswith("n't"))


def base_forms(words: list[str], spec: Spec) -> list[str]:
    """The stem or lemma of each word, if the spec asks for either."""
    if spec.stem:
        from Stemmer import Stemmer

        forms = Stemmer(spec.language, 0).stemWords(words)
    elif spec.lemmatise:
        from simplemma import Lemmatizer

        lemmatise, code = Lemmatizer(cache_max_size=0).lemmatize, LEMMAS[spec.language]
        forms = [lemmatise(word, code).casefold() for word in words]
    else:
        return words
    # The lemma of "didn't" is "do", which would lose the negation.
    return [
        form if form and not word.endswith("n't") else word
        for word, form in zip(words, forms, strict=True)
    ]
