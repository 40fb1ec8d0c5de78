"""Users' files: data and config."""
