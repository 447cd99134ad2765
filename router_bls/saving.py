"""Write a file so that a reader, or a crash, finds either the old one or all of the new."""

import os
import shutil
import tempfile
from pathlib import Path


def replace_file(path: Path, data: bytes) -> None:
    path = path.resolve()  # a symlink stays one
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    scratch = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        scratch.chmod(0o644)
        if path.exists():
            shutil.copymode(path, scratch)
            if os.geteuid() == 0:  # or the server's user could lose its way in
                os.chown(scratch, path.stat().st_uid, path.stat().st_gid)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
