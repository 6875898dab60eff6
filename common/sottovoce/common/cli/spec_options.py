"""The command-line options that choose a spec."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from typing import get_args

from msgspec.structs import replace

from sottovoce.common.cli.command import given
from sottovoce.common.features.spec import Scheme, Spec, Weighting

ENCODER_CHOICES = "english, multilingual, a hub name or a folder"


def add_spec_arguments(parser: ArgumentParser) -> None:
    """Each option defaults to None, so that `spec_from` can tell what was given."""
    add = parser.add_argument_group("vectors").add_argument
    add("--positions", type=int, metavar="M", help="length of a Bloom vector")
    add("--hashes", type=int, metavar="K", help="hash values for each term")
    add("--scheme", choices=get_args(Scheme), help="one position a term (summed), or K (classic)")
    add("--ngrams", type=_lengths, metavar="N", help="runs of up to N words, or a range as 2-3")
    add("--char-ngrams", type=_lengths, metavar="A-B", help="also runs of A to B characters")
    add("--weighting", choices=get_args(Weighting), help="what a position holds")
    add("--punctuation", action=BooleanOptionalAction, help="count marks such as ! as words")
    add("--language", type=str.lower, help="for the next three options (default: english)")
    for name, purpose in [
        ("--stop-words", "drop common words, but not negations"),
        ("--stem", "cut each word to its stem"),
        ("--lemmatise", "replace each word with its dictionary form"),
    ]:
        add(name, action="store_true", default=None, help=purpose)
    add("--lexicon", action=BooleanOptionalAction, help="use public English sentiment lexicons")


def add_encoder_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--encoder",
        dest="encoder_name",  # a spec's field holds the pin
        metavar="NAME",
        help=f"add a pretrained sentence encoder's columns: {ENCODER_CHOICES}",
    )


def spec_from(arguments: Namespace, base: Spec) -> Spec:
    """`base`, with whatever the user gave in place of its own."""
    return replace(base, **given(arguments, Spec.__struct_fields__))


def _lengths(text: str) -> tuple[int, int]:
    shortest, dash, longest = text.rpartition("-")
    try:
        return int(shortest) if dash else 1, int(longest)
    except ValueError:
        raise ArgumentTypeError("write a number such as 2, or a range such as 3-5") from None
