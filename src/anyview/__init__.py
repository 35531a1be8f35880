"""Adversarial images and 3D objects that hold from any view."""
