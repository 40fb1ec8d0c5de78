"""`python -m indefopt`."""

from indefopt.cli import main

if __name__ == "__main__":
    main(prog_name="indefopt")
