"""The pooled plain-text script that people would otherwise write: TRAIN TEST [MODEL]."""

import json
import sys

import joblib
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.pipeline import make_pipeline

train, test = (pd.read_csv(path, keep_default_na=False) for path in sys.argv[1:3])
pipeline = make_pipeline(
    TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
    LogisticRegression(C=10, solver="liblinear"),
)
if train.label.nunique() > 2:
    pipeline.set_params(
        logisticregression=LogisticRegression(class_weight="balanced", max_iter=300)
    )
predicted = pipeline.fit(train.text, train.label).predict(test.text)
scores = {"accuracy": accuracy_score, "macro_recall": balanced_accuracy_score}
print(json.dumps({name: score(test.label, predicted) for name, score in scores.items()}))
if sys.argv[3:]:
    joblib.dump(pipeline, sys.argv[3])
