"""An off-the-shelf sentiment model, as it comes, on a file of two classes: [TRAIN] TEST.

It learns nothing from TRAIN, which is accepted so that every peer is called in the same way.
"""

import json
import sys

import pandas as pd
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from transformers import pipeline

test = pd.read_csv(sys.argv[-1], keep_default_na=False)
truth = test.label.astype(str).replace({"0": "negative", "1": "positive"})
if not truth.isin(["negative", "positive"]).all():
    sys.exit("this model knows only negative and positive, or 0 and 1")
model = pipeline("sentiment-analysis", "distilbert/distilbert-base-uncased-finetuned-sst-2-english")
predicted = [answer["label"].lower() for answer in model(test.text.tolist(), truncation=True)]
scores = {"accuracy": accuracy_score, "macro_recall": balanced_accuracy_score}
print(json.dumps({name: score(truth, predicted) for name, score in scores.items()}))
