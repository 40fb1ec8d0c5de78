"""Similarities of a training set: blocks on demand, spectra, and the tasks cut from them."""
