"""Users' files: data and config."""

from indefopt.io.dataset import Dataset
from indefopt.io.readers import read, read_new
from indefopt.io.writers import write_table

__all__ = ["Dataset", "read", "read_new", "write_table"]
