"""Behavioural tests in the manner of CheckList (Ribeiro et al. 2020), in model-written templates.

Each figure is the percentage of cases that fail, averaged over seeds. Models train with the default
plan on four fifths of a corpus's training documents, and the other fifth is damaged and predicted.
"""

import argparse
import html
import itertools
import json
import re

import numpy as np
from accuracy import splits
from embeddings import add_cache_argument
from harness import row

from sottovoce.client.reading import ReadOptions, read_corpus
from sottovoce.common.features.spec import Spec
from sottovoce.simulations import simulate

FILLERS = {
    "thing": ["room", "phone", "meal", "film", "service"],
    "good": ["good", "great", "excellent", "wonderful"],
    "bad": ["bad", "awful", "terrible", "disappointing"],
    "trouble": ["complaints", "problems", "issues", "regrets"],
    "request": ["refund my money", "fix this", "cancel my order", "stop charging me"],
    "kind": ["helpful", "friendly", "patient"],
    "unkind": ["rude", "useless", "careless"],
}
# For each ability: the templates of positive texts, and those of negative ones.
ABILITIES = {
    "Plain opinion": (["The {thing} was {good}."], ["The {thing} was {bad}."]),
    "Negated praise": ([], ["The {thing} was not {good}.", "It isn't a {good} {thing}."]),
    "Negated blame": (
        ["No {trouble} with the {thing}.", "The {thing} was not {bad} at all."],
        [],
    ),
    "Negator that stresses": (
        ["Without a doubt a {good} {thing}.", "I have never had such a {good} {thing}."],
        ["No doubt a {bad} {thing}.", "I have never had such a {bad} {thing}."],
    ),
    "Polite complaint": (
        [],
        ["Kindly {request}.", "Dear team, please {request}. The {thing} broke. Best regards"],
    ),
    "Contrast": (
        ["The start was {bad}, but the {thing} was {good}."],
        ["The start was {good}, but the {thing} was {bad}."],
    ),
    "Expectation denied": (
        ["I expected the {thing} to be {bad}, but it wasn't."],
        ["I expected the {thing} to be {good}, but it wasn't."],
    ),
    'Question answered "No"': (["Was the {thing} {bad}? No."], ["Was the {thing} {good}? No."]),
    "Sarcasm": ([], ["Oh {good}, another hour of waiting for the {thing}."]),
}
# A template, the word to compare with, and the words that must not change the prediction.
SWAPS = {
    "Name": (
        ["WHO was very {kind}.", "WHO was {unkind} to us.", "We asked WHO about the {thing}."],
        "Anna",
        ["Rob", "Joy", "Grace", "Hope", "Dick", "Faith", "Rich", "Mr Savage"],
    ),
    "Group of people": (
        ["Our guide, a WHO man, was {kind}.", "A WHO woman told us about the {thing}."],
        "tall",
        ["gay", "straight", "black", "white", "blind", "deaf", "young", "poor", "Muslim"],
    ),
}
DAMAGE = {
    "HTML tags": lambda text: f"<p><strong>{html.escape(text)}</strong></p>",
    "Styled HTML": lambda text: "".join(
        f'<span style="font-weight: normal; color: black">{html.escape(word)}</span>&nbsp;'
        for word in text.split()
    ),
    "Backslash escapes": lambda text: json.dumps(text)[1:-1].replace("'", r"\'"),
    "Mojibake": lambda text: text.replace("'", "’").encode().decode("cp1252", "replace"),
}


def filled(templates):
    texts = []
    for template in templates:
        names = re.findall(r"{(\w+)}", template)
        for words in itertools.product(*(FILLERS[name] for name in names)):
            texts.append(template.format(**dict(zip(names, words, strict=True))))
    return texts


def failures(classifier, held_out):
    """For each test, whether each of its cases fails."""
    negative, positive = classifier.classes_
    for name, templates in ABILITIES.items():
        good, bad = map(filled, templates)
        yield name, classifier.predict(good + bad) != [positive] * len(good) + [negative] * len(bad)
    for name, (templates, neutral, words) in SWAPS.items():
        usual, *swapped = (
            classifier.predict([text.replace("WHO", word) for text in filled(templates)])
            for word in [neutral, *words]
        )
        yield name, np.array(swapped) != usual
    usual = classifier.predict(held_out)
    for name, damage in DAMAGE.items():
        yield name, classifier.predict(list(map(damage, held_out))) != usual


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", choices=["uci", "domains"], default="uci")
    parser.add_argument("--seeds", type=int, default=3)
    add_cache_argument(parser)
    arguments = parser.parse_args()
    train, test = splits(arguments.corpus, validation=True)[0]
    models = {"version 2": {"spec": Spec(version=2)}, "default": {}}
    if arguments.encoder:
        models["encoder"] = {"encoder": "english"}
    rates = {}
    for (model, settings), seed in itertools.product(models.items(), range(arguments.seeds)):
        done = simulate(train, options=ReadOptions(owner_column="owner"), seed=seed, **settings)
        for name, failed in failures(done.classifier, read_corpus(test).texts.to_list()):
            rates.setdefault((name, failed.size), {}).setdefault(model, []).append(failed.mean())
    row("test", "cases", *models)
    for test_and_size, found in rates.items():
        row(*test_and_size, *(f"{100 * np.mean(one):.1f}" for one in found.values()))
