"""Run by a library in a program that has no Python, to learn how to start this one."""

import os
import sys
import sysconfig


def shared_library() -> str:
    """Conda's configuration names a static library although the shared one exists, so the name is made here."""
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"
    folders = (os.path.join(sys.base_prefix, "lib"), sysconfig.get_config_var("LIBDIR") or "")
    return next(filter(os.path.exists, (os.path.join(folder, name) for folder in folders)), name)


if __name__ == "__main__":
    sys.stdout.buffer.write(os.fsencode(f"{sys.executable}\0{shared_library()}"))
