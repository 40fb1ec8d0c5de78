"""The built-in couplings."""
