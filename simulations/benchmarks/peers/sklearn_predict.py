"""A saved scikit-learn pipeline labelling a file: MODEL FILE OUT."""

import sys

import joblib
import pandas as pd

pipeline = joblib.load(sys.argv[1])
table = pd.read_csv(sys.argv[2], keep_default_na=False)
chances = pipeline.predict_proba(table.text)
table["prediction"] = pipeline.classes_[chances.argmax(axis=1)]
table["confidence"] = chances.max(axis=1).round(4)
table.to_csv(sys.argv[3], index=False)
