"""What the benchmarks share: corpora, the peers' environment, and timed processes."""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
SOTTOVOCE = str(Path(sys.executable).with_name("sottovoce"))


def data_folder() -> Path:
    if "SOTTOVOCE_DATA" not in os.environ:
        sys.exit("Set SOTTOVOCE_DATA to the folder of corpora; see docs/benchmarks.md")
    return Path(os.environ["SOTTOVOCE_DATA"]).resolve()


def peer(script: str, environment: str = "plain") -> list[str]:
    """The command for a peer's script, in an environment that is made on first use."""
    home = HERE.parents[1] / ".venv-peers" / environment
    python = str(home / "bin" / "python")
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        wanted = HERE / "peers" / f"{environment}.txt"
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
        (home / "installed").touch()
    return [python, str(HERE / "peers" / script)]


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    output: str
    processor: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.processor:.1f} s of CPU), {self.megabytes:,.0f} MB"

    def json(self) -> dict:
        return json.loads(self.output)


def timed(*words: object) -> Timing:
    """Run one whole process, and measure its wall time and peak memory."""
    command = [sys.executable, "-S", HERE / "stopwatch.py", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{words} failed:\n{done.stderr[-2000:]}")
    seconds, processor, megabytes = map(float, done.stderr.split()[-3:])
    return Timing(seconds, megabytes, done.stdout, processor)


def alternating(commands: dict[str, list], runs: int) -> dict[str, Timing]:
    """Each command's median run. They take turns, so that a busy spell slows them all."""
    rounds = [{name: timed(*words) for name, words in commands.items()} for _ in range(runs)]
    return {name: statistics.median_low(one[name] for one in rounds) for name in commands}


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
