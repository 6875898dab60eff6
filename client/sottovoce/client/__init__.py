"""What runs at an owner: reading, sanitising, answering requests and predicting."""

from sottovoce.common.exports import lazy_exports

__getattr__ = lazy_exports(
    __name__,
    {
        "budget": "spending",
        "enrol": "enrolment",
        "join": "joining",
        "prepare": "joining",
        "BloomVectorizer": "vectorizer",
        "SharedKey": "key",
        "keygen": "key",
        "sanitise": "release.sanitising",
        "load_vectors": "release.file",
        "Classifier": "classifier",
        "predict": "prediction",
        "predict_batches": "prediction",
        "evaluate": "evaluation",
        "evaluate_lexicon": "evaluation",
        "compare": "evaluation",
        "Predictions": "outside_predictions",
        "explain": "explanation",
        "export_dictionary": "dictionary",
        "read_word_list": "dictionary",
        "inspect": "reading",
        "ReadOptions": "reading",
        "read_corpus": "reading",
    },
)
