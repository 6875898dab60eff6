"""The languages that each preprocessing step knows. Tokens themselves need no language."""

# Languages with a Snowball stemmer in PyStemmer 3.
STEMS = (
    "arabic", "catalan", "danish", "dutch", "english", "finnish", "french", "german", "greek",
    "hindi", "hungarian", "indonesian", "italian", "norwegian", "portuguese", "romanian",
    "russian", "spanish", "swedish", "turkish",
)  # fmt: skip

# Languages with a dictionary in simplemma 2, and its code for each.
LEMMAS = {
    "catalan": "ca", "czech": "cs", "danish": "da", "dutch": "nl", "english": "en",
    "finnish": "fi", "french": "fr", "german": "de", "greek": "el", "hindi": "hi",
    "hungarian": "hu", "indonesian": "id", "italian": "it", "norwegian": "nb", "polish": "pl",
    "portuguese": "pt", "romanian": "ro", "russian": "ru", "spanish": "es", "swedish": "sv",
    "turkish": "tr", "ukrainian": "uk",
}  # fmt: skip

# Languages with a list of stop words in bm25s, and its name for each.
STOP_WORDS = {
    "danish": "DANISH", "dutch": "DUTCH", "english": "EN_PLUS", "french": "FRENCH",
    "german": "GERMAN", "italian": "ITALIAN", "norwegian": "NORWEGIAN",
    "portuguese": "PORTUGUESE", "russian": "RUSSIAN", "spanish": "SPANISH", "swedish": "SWEDISH",
    "turkish": "TURKISH",
}  # fmt: skip

LANGUAGES = tuple(sorted({*STEMS, *LEMMAS, *STOP_WORDS}))
