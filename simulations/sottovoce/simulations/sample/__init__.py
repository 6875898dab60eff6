"""Three owners' reviews, model-written and model-labelled, so that `simulate` works offline."""

from pathlib import Path


def sample_files() -> tuple[Path, ...]:
    return tuple(sorted(Path(__file__).parent.glob("*.csv")))
