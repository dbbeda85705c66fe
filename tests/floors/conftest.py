import json

import pytest
from click.testing import CliRunner

from ptxlab import toolkits
from ptxlab._cli.main import main


@pytest.fixture(scope="session")
def newest(ptxas):
    return toolkits.find(ptxas)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*words, **options):
        result = CliRunner().invoke(main, [*map(str, words)], catch_exceptions=False, **options)
        result.json = json.loads(result.stdout) if "--json" in words else None
        return result

    return call
