"""Imports run one way, as docs/architecture.md draws it."""

import ast
from pathlib import Path

import anyview

LAYERS = [
    {"errors", "limits", "seeds", "progress"},
    {"colour", "gamut", "geometry"},
    {"scene", "goal", "gamut"},
    {"classifier", "budget"},
    {"step"},
    {"loop", "subject"},
    {"recipes", "evaluation", "printing"},
    {"files"},
    {"report"},
    {"api"},
    {"studies"},
    {"cli"},
    {"__init__", "__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def test_no_module_imports_from_a_layer_above():
    root = Path(anyview.__file__).parent
    upward = []
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "anyview":
                used = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                upward += [(path.name, name) for name in used if HEIGHT[name] > HEIGHT[own]]
    assert not upward
