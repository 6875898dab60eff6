import subprocess
import sys


def test_the_owner_loads_neither_the_reader_nor_flower():
    # Unlike the import contract, this sees what a package's `__init__` and a library load.
    code = "import sys, sottovoce.client.privacy.owner; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "sottovoce.client.privacy.noise" in loaded
    assert not loaded & {"flwr", "sottovoce.client.reading"}
    assert {name for name in loaded if ".encoder." in name} == {"sottovoce.common.encoder.pin"}
