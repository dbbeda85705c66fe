from pathlib import Path

import pytest
from programs import built_once

HERE = Path(__file__).parent


@pytest.fixture
def build(tmp_path_factory):
    def built(name, flag):
        return built_once(tmp_path_factory, name + flag, ["nvcc", "-arch=compute_80", flag, HERE / f"{name}.cu"])

    return built
