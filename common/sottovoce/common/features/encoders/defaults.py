"""How a model is applied, and the two models that have short names."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that defines a document's vector, besides the model's files."""

    version: int = 1  # of the owner's arithmetic: any change to its output needs a new one
    prompt: str = ""
    lower_case: bool = False
    tokens: int = 128  # the most that the model reads, with the prompt and special tokens
    layers: tuple[int, ...]  # counted from 1: each is pooled, and the directions are averaged
    pooling: str = "mean"
    pool_prompt: bool = True
    # The input of each layer's last matrix has outliers, and in 8 bits all-mpnet-base-v2 keeps a
    # cosine of only 0.88 to its true vectors. So it is in 8 bits only for models that were checked.
    quantise_all: bool = False
    # Words of praise and of blame, by which a long text's sentences are chosen.
    poles: tuple[str, str] | None = None


@dataclass(frozen=True, kw_only=True)
class Default:
    repository: str
    revision: str
    licence: str
    megabytes: int
    width: int
    recipe: Recipe
    files_digest: str  # tells the model in any folder, so that a copy gets the same recipe
    digest: str  # of the files and the recipe: what a federation pins


# Both were trained to match topics, and their twelfth layer keeps less sentiment than the two
# below it. Chosen by leave-one-out ridge regression on samples of the training files of uci,
# imdb, emotions, semeval2017, spanish, french and arabic.
_LAYERS = (10, 11)

DEFAULTS = {
    "english": Default(
        repository="intfloat/e5-small-v2",
        revision="ffb93f3bd4047442299a41ebb6fa998a38507c52",
        licence="MIT",
        megabytes=134,
        width=384,
        recipe=Recipe(
            prompt="query: ",  # as its model card asks for classification
            layers=_LAYERS,
            quantise_all=True,
            poles=(
                "good great excellent wonderful best love enjoyed recommend perfect amazing",
                "bad awful terrible worst poor boring waste disappointing hate useless",
            ),
        ),
        files_digest="2dac7b1df337fe9737c27eed937775413c1ee986355d80191c2e9042beeffcf9",
        digest="ce459491cb8158173b4bbb77a2cafeede8c21d930f968d8f566e2ec0e377a179",
    ),
    "multilingual": Default(
        repository="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        revision="e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        licence="Apache-2.0",
        megabytes=480,
        width=384,
        recipe=Recipe(layers=_LAYERS, quantise_all=True),
        files_digest="3a88f01a76b68184c99c52df21f26f5442fead58a3435732903a27880820de19",
        digest="42c48dc0c778efa2730160b13f4ab49bcd0cdbfecc13485c286b3ae4c8b7e4d1",
    ),
}
