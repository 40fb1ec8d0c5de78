"""The disk cache of compiled functions.

It stands in for Numba's own, which notices only edits to a function's own file, and which raises
an error if it finds no folder to write in. There is one file for each function, signature and
kind of processor. The file is used only if the function's fingerprint is the one it was saved with.
"""

import os
import pickle
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from indefopt.base.errors import InputError
from indefopt.base.files import replacing
from indefopt.base.fingerprint import VERSIONS, Untraceable, fingerprint

config: Any = numba.config  # Numba sets its attributes at run time.


class MachineCodeCache(NullCache):
    """The cache of one Numba dispatcher. It does no work until the function is first called.

    Whatever cannot be loaded is compiled, and whatever cannot be saved stays in memory.
    """

    def __init__(self, dispatcher: Any):
        self._dispatcher = dispatcher
        self._source = Path(dispatcher.py_func.__code__.co_filename)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        with suppress(Untraceable):
            name, key = self._entry(sig, target_context.codegen())
            for folder in _folders(self._source):
                with suppress(OSError, ImportError), (folder / name).open("rb") as file:
                    if _is_trusted(folder.stat()) and _is_trusted(os.fstat(file.fileno())):
                        checksum, code = file.read(32), file.read()
                        if checksum == sha256(key + code).digest():
                            return CompileResult._rebuild(target_context, *pickle.loads(code))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals or cres.lifted:  # It holds addresses of this process.
            return
        with suppress(Untraceable):
            name, key = self._entry(sig, cres.codegen)
            code = dumps(cres._reduce())
            for folder in _folders(self._source):
                with suppress(OSError, InputError):
                    folder.mkdir(0o755, parents=True, exist_ok=True)
                    if _is_trusted(folder.stat()):
                        with replacing(folder / name, mode=0o644) as file:
                            file.write(sha256(key + code).digest() + code)
                        return

    def _entry(self, sig: Any, codegen: Any) -> tuple[str, bytes]:
        """The name of the file, and the key that its contents must have been saved with.

        An edit changes only the key, so new code takes the place of the old on disk.
        """
        function = self._dispatcher.py_func
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        home = str(self._source), function.__module__, function.__qualname__
        variant = fingerprint((home, closure, sig, codegen.magic_tuple()))
        options = config.BOUNDSCHECK, repr(config.OPT), config.DEBUGINFO_DEFAULT
        key = fingerprint((variant, self._dispatcher, VERSIONS, options))
        label = re.sub(r"\W", "", function.__name__)
        return f"{label}-{variant[:20]}.nbc", key.encode()


def _folders(source: Path) -> Iterator[Path]:
    """Where the code of the functions in `source` may be kept, in order of preference."""
    if config.CACHE_DIR:
        yield Path(config.CACHE_DIR, "indefopt")
    elif source.is_file():
        yield source.parent / "__pycache__" / "indefopt"
    if (personal := Path(user_cache_dir("indefopt", False))).is_absolute():
        yield personal
    with suppress(OSError):  # There may be no temporary folder either.
        yield Path(tempfile.gettempdir(), f"indefopt-{os.geteuid() if os.name == 'posix' else 0}")


def _is_trusted(status: os.stat_result) -> bool:
    """Whether only this user and root can write there. Windows keeps its rights elsewhere."""
    return os.name != "posix" or (status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022)
