"""Every type that a user must pass, or gets back, can be imported from one of the five packages."""

import dataclasses
import inspect
import typing
from importlib import import_module

import msgspec
import pytest

PACKAGES = [
    import_module(f"sottovoce.{name}")
    for name in ("auditor", "client", "common", "server", "simulations")
]


def own_types(annotation):
    """Those of Sottovoce's classes that an annotation mentions, however deeply."""
    for inner in annotation if isinstance(annotation, list) else typing.get_args(annotation):
        yield from own_types(inner)
    kind = typing.get_origin(annotation) or annotation
    if inspect.isclass(kind) and kind.__module__.startswith("sottovoce."):
        yield kind


def is_record(kind):
    return dataclasses.is_dataclass(kind) or issubclass(kind, msgspec.Struct | tuple)


def signatures(public):
    """The annotations of a function, or of each public method of a class that is no record."""
    if inspect.isfunction(public):
        yield typing.get_type_hints(public)
    elif not is_record(public):
        for name, method in inspect.getmembers(public, callable):
            ours = (getattr(method, "__module__", None) or "").startswith("sottovoce.")
            if ours and (name == "__init__" or not name.startswith("_")):
                yield typing.get_type_hints(method)


def needed_types(public):
    """The types in its signatures, and in the fields of the records that these take."""
    for hints in signatures(public):
        for name, hint in hints.items():
            for kind in own_types(hint):
                yield kind
                if name != "return" and inspect.isfunction(public) and is_record(kind):
                    yield from own_types(list(typing.get_type_hints(kind).values()))


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_every_public_name_loads(package):
    assert [getattr(package, name).__name__ for name in package.__all__] == package.__all__


def test_every_type_in_a_public_signature_is_public():
    public = {getattr(package, name) for package in PACKAGES for name in package.__all__}
    needed = {kind for one in public for kind in needed_types(one)}
    assert {"Policy", "Quality", "Corpus", "EncoderPin"} <= {kind.__name__ for kind in needed}
    assert sorted(f"{kind.__module__}.{kind.__name__}" for kind in needed - public) == []
