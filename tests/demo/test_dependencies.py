"""`make lint` checks that what is declared is what is imported, and `make test-lowest` tries the bounds."""

import tomllib
from pathlib import Path


def test_every_dependency_has_a_lower_bound():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    declared = project["dependencies"] + [
        each for extra in project["optional-dependencies"].values() for each in extra
    ]
    assert [each for each in declared if ">=" not in each and "==" not in each] == []
