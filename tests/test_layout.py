import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_package_has_more_than_eight_loose_modules():
    modules = Counter(
        str(path.parent.relative_to(ROOT))
        for path in ROOT.glob("*/sottovoce/**/*.py")
        if path.name != "__init__.py"
    )
    assert "client/sottovoce/client/privacy" in modules
    assert {package: count for package, count in modules.items() if count > 8} == {}


def test_the_owner_loads_neither_the_reader_nor_flower():
    # Unlike the import contract, this sees what a package's `__init__` and a library load.
    code = "import sys, sottovoce.client.privacy.owner; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "sottovoce.client.privacy.noise" in loaded
    assert not loaded & {"flwr", "sottovoce.client.reading"}
