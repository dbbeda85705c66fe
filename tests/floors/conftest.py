import json
import os

import pytest
from click.testing import CliRunner

from ptxlab import SetupError, toolkits
from ptxlab._cli.main import main


@pytest.fixture(scope="session")
def newest(ptxas):
    return toolkits.find(ptxas)


@pytest.fixture(scope="session")
def installed():
    """A toolkit that `make toolkits` installs."""

    def find(name, tool="ptxas"):
        try:
            (toolkit := toolkits.find(name)).tool(tool)
        except SetupError as error:
            (pytest.fail if os.environ.get("PTXLAB_TOOLKITS") else pytest.skip)(str(error))
        return toolkit

    return find


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*words, **options):
        result = CliRunner().invoke(main, [*map(str, words)], catch_exceptions=False, **options)
        result.json = json.loads(result.stdout) if "--json" in words else None
        return result

    return call
