"""IBM's private logistic regression at ε = 3, on pooled text: TRAIN TEST.

To its advantage, neither the vocabulary nor the choice of its size is paid for in ε.
"""

import json
import sys

import pandas as pd
from diffprivlib.models import LogisticRegression
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import train_test_split


def predictions(train, texts, words, c):
    tfidf = TfidfVectorizer(max_features=words, sublinear_tf=True, stop_words="english")
    model = LogisticRegression(epsilon=3, data_norm=1, C=c, max_iter=300, random_state=0)
    model.fit(tfidf.fit_transform(train.text).toarray(), train.label)
    return model.predict(tfidf.transform(texts).toarray())


train, test = (pd.read_csv(path, keep_default_na=False) for path in sys.argv[1:3])
fitting, validation = train_test_split(train, random_state=0)
best = max(
    ((words, c) for words in (100, 300, 1000) for c in (0.01, 0.1, 1)),
    key=lambda pair: accuracy_score(validation.label, predictions(fitting, validation.text, *pair)),
)
predicted = predictions(train, test.text, *best)
scores = {"accuracy": accuracy_score, "macro_recall": balanced_accuracy_score}
print(json.dumps({name: score(test.label, predicted) for name, score in scores.items()}))
