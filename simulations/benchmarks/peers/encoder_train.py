"""A sentence encoder and scikit-learn on the pooled text: [--encoder NAME] TRAIN TEST."""

import argparse
import json

import pandas as pd
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

ENCODERS = {
    "english": ("intfloat/e5-small-v2", "query: "),
    "multilingual": ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", None),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs=2)
parser.add_argument("--encoder", choices=ENCODERS, default="english")
parser.add_argument("--tokens", type=int, help="the most to read (default: the model's own limit)")
parser.add_argument("--balanced", action="store_true", help="aim for macro recall")
arguments = parser.parse_args()

name, prompt = ENCODERS[arguments.encoder]
encoder = SentenceTransformer(name)
encoder.max_seq_length = arguments.tokens or encoder.max_seq_length
train, test = (pd.read_csv(path, keep_default_na=False) for path in arguments.files)
seen, unseen = (encoder.encode(table.text.tolist(), prompt=prompt) for table in (train, test))
pipeline = make_pipeline(
    StandardScaler(),
    LogisticRegressionCV(
        Cs=[1e-4, 1e-3, 1e-2, 1e-1],
        l1_ratios=[0],
        use_legacy_attributes=False,
        cv=3,
        class_weight="balanced" if arguments.balanced else None,
        scoring="balanced_accuracy" if arguments.balanced else "accuracy",
        max_iter=300,
    ),
)
predicted = pipeline.fit(seen, train.label).predict(unseen)
scores = {"accuracy": accuracy_score, "macro_recall": balanced_accuracy_score}
print(json.dumps({name: score(test.label, predicted) for name, score in scores.items()}))
