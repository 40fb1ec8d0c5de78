"""The built-in similarities."""
