"""`python -m indefopt`, and the `indefopt` command."""

import gc

from indefopt.base.startup import with_room
from indefopt.cli import main


def run() -> None:
    """Imports make many objects that are never garbage, so they are seldom searched."""
    gc.set_threshold(300_000)
    try:
        with_room(main, prog_name="indefopt")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
