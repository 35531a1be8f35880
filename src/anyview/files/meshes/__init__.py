"""Mesh files: OBJ, glTF, GLB, PLY, STL or a zip of one in; GLB and OBJ out."""

from anyview.files.meshes.read import read_mesh
from anyview.files.meshes.write import encode_glb, write_glb, write_obj

__all__ = ["encode_glb", "read_mesh", "write_glb", "write_obj"]
