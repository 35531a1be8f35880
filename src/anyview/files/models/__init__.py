"""Loading classifiers from names, files and Python objects."""

from anyview.files.models.load import DEFAULT_MODEL, load_classifier

__all__ = ["DEFAULT_MODEL", "load_classifier"]
