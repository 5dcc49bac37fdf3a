import tomllib
from pathlib import Path

from passlens.core.support.errors import EXTRAS


def test_the_advice_for_a_missing_extra_installs_what_the_extra_does():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text("utf-8"))
    for extra, requirement in EXTRAS.items():
        assert project["project"]["optional-dependencies"][extra] == [requirement]
