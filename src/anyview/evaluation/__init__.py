"""Figures that can be trusted: saved artefacts, unseen views and the unmodified model."""
