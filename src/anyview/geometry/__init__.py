"""Meshes, cameras and the differentiable texture renderer."""
