import json
import os

import pytest

from tests.audit.write_fixture import DATA


@pytest.fixture(autouse=True)
def _blank_surroundings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("TIMEKEPT_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def saved():
    return DATA / "format-1"


@pytest.fixture
def lines(saved):
    return (saved / "export.jsonl").read_bytes().splitlines()


@pytest.fixture
def jwks(saved):
    return json.loads((saved / "audit-keys.json").read_bytes())
