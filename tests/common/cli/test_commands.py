from importlib import import_module
from importlib.metadata import entry_points
from inspect import isfunction

import pytest

from sottovoce.common.cli.main import main

COMMANDS = entry_points(group="sottovoce.commands")
PACKAGES = ["auditor", "client", "common", "server", "simulations"]
FUNCTIONS = {
    "audit": ["audit_run", "audit_vectors"],
    "dictionary": ["export_dictionary"],
    "encoder": ["obtain_encoder"],
    "join": ["make_statement"],  # the auditor adds --report to the client's command
}


@pytest.mark.parametrize("entry", COMMANDS, ids=lambda entry: entry.name)
def test_each_command_is_a_function_of_its_package(entry):
    package = import_module(".".join(entry.module.split(".")[:2]))
    for name in FUNCTIONS.get(entry.name, [entry.name]):
        assert isfunction(getattr(package, name))


@pytest.mark.parametrize("name", PACKAGES)
def test_every_public_name_loads(name):
    package = import_module(f"sottovoce.{name}")
    assert [getattr(package, public).__name__ for public in package.__all__] == package.__all__


def test_help_lists_every_command_and_starts_with_a_simulation(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    lines = capsys.readouterr().out.splitlines()
    listed = [line.split()[0] for line in lines if len(line) - len(line.lstrip()) == 4]
    assert listed[:3] == ["simulate", "audit", "predict"]
    assert sorted(listed) == sorted(COMMANDS.names)


@pytest.mark.parametrize(
    "line",
    [
        "inspect a.csv --label-column a --label-column b",
        "inspect a.csv --label-map a=b --label-m=c=d",
        "explain run --top 15 --top 3",  # the first is the default
        "simulate --epsilon 1 --epsilon 8",
        "simulate --lexicon --no-lexicon",
    ],
)
def test_no_option_is_overridden_by_a_repeat(capsys, line):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert "given twice" in capsys.readouterr().err


def test_a_repeat_that_agrees_is_harmless(tmp_path):
    (tmp_path / "a.csv").write_text("text,b\nFine,1\n")
    assert main(["inspect", str(tmp_path / "a.csv"), *["--label-column", "b"] * 2]) == 0
