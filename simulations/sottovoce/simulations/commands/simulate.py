"""Run a whole federation on this machine."""

from argparse import ArgumentParser, Namespace

from sottovoce.client.commands.reading_options import (
    add_reading_arguments,
    prepare_reading,
    reading_options,
)
from sottovoce.common.cli.command import Outcome
from sottovoce.common.cli.options import (
    add_encoder_argument,
    add_plan_arguments,
    add_spec_arguments,
    plan_from,
    spec_from,
)
from sottovoce.common.settings.plan import COUNTING_MODELS, Plan, default_spec

_HINT = (
    "--encoder english (or multilingual) adds a pretrained model: usually more accurate, "
    "slower, same ε."
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="one owner each; the bundled sample if none")
    add("--out", metavar="RUN", help="keep the model, the key and the records in this new folder")
    add("--test", metavar="FILE", help="a public test file, scored without noise")
    add("--owners", type=int, metavar="N", help="deal the documents out to this many owners")
    add("--skew", type=float, metavar="ALPHA", help="skew each owner's labels; lower is more")
    add("--owner-column", metavar="C", help="the column that names each document's owner")
    add("--author-column", metavar="C", help="protect all of one author's documents together")
    add("--labels", metavar="A,B", help="the classes; by default, those in the files")
    add("--key", metavar="KEY", help="use this shared key rather than a new one")
    add("--seed", type=int, metavar="S", help="fix the partition, keys and noise; not private")
    add("--word-list", dest="words", metavar="FILE", help="words and scores for a dictionary")
    add_encoder_argument(parser)
    add_plan_arguments(parser)
    add_reading_arguments(parser)
    add_spec_arguments(parser)


def run(arguments: Namespace) -> Outcome:
    prepare_reading()
    from msgspec import to_builtins

    from sottovoce.common.results.result import beats_guessing, describe_result
    from sottovoce.simulations.simulation import simulate

    plan = plan_from(arguments, Plan())
    result = simulate(
        *arguments.files,
        test=arguments.test,
        owners=arguments.owners,
        skew=arguments.skew,
        labels=arguments.labels and arguments.labels.split(","),
        plan=plan,
        spec=spec_from(arguments, default_spec(plan)),
        word_list=arguments.words,
        encoder=arguments.encoder_name,
        options=reading_options(arguments),
        key=arguments.key,
        seed=arguments.seed,
        out=arguments.out,
    ).result
    kept = "Nothing was kept; add --out RUN to predict or audit afterwards."
    if arguments.out:
        kept = f"The model and every party's records are in {arguments.out}"
        kept += f"\n`sottovoce gain {arguments.out}` shows what each owner gains by joining."
    if arguments.encoder_name is None and plan.model not in COUNTING_MODELS:
        kept += f"\n{_HINT}"
    return Outcome(
        {**to_builtins(result), "beats_guessing": beats_guessing(result), "out": arguments.out},
        f"{describe_result(result)}\n\n{kept}",
    )
