"""Reading `--labels`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from anyview.classifier.labels import Labels
from anyview.errors import InputError


def read_labels(labels: str | Path | Sequence[str]) -> Labels:
    """Names from a list, a file with one a line, or a JSON list or dictionary."""
    if not isinstance(labels, str | Path):
        return _checked([str(name) for name in labels], "--labels")
    path = Path(labels).expanduser()
    try:
        text = path.read_text(encoding="utf-8-sig")
        names = _from_json(json.loads(text)) if path.suffix.lower() == ".json" else None
    except (OSError, ValueError) as error:
        raise InputError(
            f"--labels {path} cannot be read: {error}. Give a UTF-8 file with one name a line, "
            "or a .json file with a list of names or a dictionary of indices and names."
        ) from error
    return _checked(text.rstrip().splitlines() if names is None else names, f"--labels {path}")


def _from_json(content: Any) -> list[str]:
    if isinstance(content, dict):
        content = content.get("id2label", content)
        if all(isinstance(index, int) for index in content.values()):  # as in class_to_idx
            content = {str(index): name for name, index in content.items()}
        if missing := [index for index in range(len(content)) if str(index) not in content]:
            raise ValueError(f"it has no name for class {missing[0]}")
        content = [content[str(index)] for index in range(len(content))]
    if not isinstance(content, list):
        raise ValueError("it holds neither a list nor a dictionary")
    # Keras's imagenet_class_index.json pairs each name with a WordNet id, which comes first.
    return [", ".join(map(str, n[::-1])) if isinstance(n, list) else str(n) for n in content]


def _checked(names: list[str], option: str) -> Labels:
    for index, name in enumerate(names):
        if not name.strip():
            raise InputError(f"{option}: the name of class {index} is blank. Name every class.")
    return Labels(names)
