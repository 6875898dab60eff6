"""A web service over an exported model, for programs in any language.

    MODEL=reviews.model uvicorn --app-dir examples service:app
    curl localhost:8000/predict --json '{"texts": ["Spotless and quiet."]}'

It has no login, so keep it on loopback or behind your own gateway.
"""

import os
from typing import Annotated

from fastapi import Body, FastAPI, HTTPException

from sottovoce.client import Classifier, predict
from sottovoce.common import SottovoceError

model = Classifier.load(os.environ["MODEL"])
app = FastAPI(docs_url=None, redoc_url=None)  # those pages would load scripts from elsewhere


@app.post("/predict")
def label(texts: Annotated[list[str], Body(embed=True, min_length=1, max_length=1000)]) -> list:
    """Each text's `prediction`, `confidence` and `p_LABEL`s, which are null if it is empty."""
    try:
        return predict(model, texts).drop("text").to_dicts()
    except SottovoceError as error:
        raise HTTPException(422, str(error)) from None
