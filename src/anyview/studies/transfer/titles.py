"""Model names for people to read. Files keep them as they were typed."""

import re
from collections.abc import Iterable, Mapping
from typing import Any


def titles_of(names: Iterable[str]) -> dict[str, str]:
    """Without folders, and without weights too, as far as that leaves them all different."""
    names = list(names)
    for clutter in (r"@.*|[^@]*[/\\]", r"[^@]*[/\\]"):
        titles = {name: re.sub(clutter, "", name) or name for name in names}
        if len(set(titles.values())) == len(titles):
            return titles
    return {name: name for name in names}


def titles_in(summary: Mapping[str, Any]) -> dict[str, str]:
    return titles_of(clean["model"] for clean in summary["clean"])
