import os
from pathlib import Path


def cache_home() -> Path:
    if folder := os.environ.get("PTXLAB_CACHE_DIR"):
        return Path(folder).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("ptxlab")
