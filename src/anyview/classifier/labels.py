"""Class names, and finding classes by name or index."""

import difflib
import operator
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Self

from anyview.errors import InputError

IMAGENET_CLASSES = 1000
_INDEX = re.compile(r"-?\d{1,18}")
_RANGE = re.compile(r"(\d{1,18})-(\d{1,18})")


class Labels:
    """One description for each class: a name, then any synonyms, separated by commas."""

    def __init__(self, descriptions: Sequence[str]) -> None:
        self.descriptions = tuple(description.strip() for description in descriptions)
        self._synonyms = [[part.strip() for part in text.split(",")] for text in self.descriptions]
        self.names = tuple(synonyms[0] for synonyms in self._synonyms)

    @classmethod
    def numbered(cls, count: int) -> Self:
        return cls([f"class {index}" for index in range(count)])

    @classmethod
    def imagenet(cls, *, background: bool = False) -> Self:
        """ImageNet-1k. Models ported from TensorFlow put a background class first."""
        return cls(["background"] * background + imagenet_descriptions("imagenet-1k"))

    def __len__(self) -> int:
        return len(self.names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels) and self.names == other.names

    def __hash__(self) -> int:
        return hash(self.names)

    def find(self, text_or_index: str | int, option: str) -> int:
        """The index of one class. `option` is how error messages refer to the value."""
        if not isinstance(text_or_index, str):
            try:
                return self._in_range(operator.index(text_or_index), option)
            except TypeError:
                raise InputError(
                    f"{option}: {text_or_index!r} is not a class. Give a name or a whole number."
                ) from None
        text = text_or_index.strip()
        if _INDEX.fullmatch(text) and (0 <= int(text) < len(self) or text not in self.names):
            return self._in_range(int(text), option)
        matches = self._matches(text)
        if len(matches) > 1:
            raise InputError(
                f"{option}: '{text}' is ambiguous: it names {self._listed(matches)}. "
                "Give the index instead."
            )
        if not matches:
            near = self._near(text)
            advice = f"Near names: {self._listed(near)}. Give" if near else "Give"
            raise InputError(
                f"{option}: the model has no class called '{text}'. {advice} a class name or an "
                f"index from 0 to {len(self) - 1}; --labels sets the names."
            )
        return matches[0]

    def find_set(self, spec: str | int | Iterable[str | int], option: str) -> frozenset[int]:
        """The classes in a spec such as 7, "427 756", "33-37" or "tabby, tiger cat"."""
        if isinstance(spec, str):
            found = self._parse_set(spec.strip(), option)
        elif isinstance(spec, Iterable) and getattr(spec, "ndim", 1) > 0:
            found = {index for part in spec for index in self.find_set(part, option)}
        else:
            found = {self.find(spec, option)}  # type: ignore[arg-type]
        if not found:
            raise InputError(f"{option} names no class. Give at least one name or index.")
        return frozenset(found)

    def _parse_set(self, text: str, option: str) -> set[int]:
        if self._matches(text):
            return {self.find(text, option)}
        if "," in text:
            parts = text.split(",")
            return {index for part in parts for index in self._parse_set(part.strip(), option)}
        words = re.sub(r"\s+-\s+", "-", text).split()
        if not all(_INDEX.fullmatch(word) or _RANGE.fullmatch(word) for word in words):
            return {self.find(text, option)}
        return {index for word in words for index in self._parse_numbers(word, option)}

    def _parse_numbers(self, word: str, option: str) -> Iterable[int]:
        if not (ends := _RANGE.fullmatch(word)):
            return [self.find(word, option)]
        first, last = (self._in_range(int(end), option) for end in ends.groups())
        if first > last:
            raise InputError(f"{option}: the range {word} runs backwards. Write {last}-{first}.")
        return range(first, last + 1)

    def _in_range(self, index: int, option: str) -> int:
        if not 0 <= index < len(self):
            raise InputError(
                f"{option}: class {index} is out of range. "
                f"The model's classes run from 0 to {len(self) - 1}."
            )
        return index

    def _matches(self, text: str) -> list[int]:
        """Classes with this name; failing that, with it as a synonym."""
        wanted = _plain(text)
        for matches in (
            (index for index, name in enumerate(self.names) if name == text),
            (index for index, name in enumerate(self.names) if _plain(name) == wanted),
            (index for index, whole in enumerate(self.descriptions) if _plain(whole) == wanted),
            (index for index, names in enumerate(self._synonyms) if wanted in map(_plain, names)),
        ):
            if found := list(matches):
                return found
        return []

    def _near(self, text: str, most: int = 6) -> list[int]:
        wanted = _plain(text)
        index_of = {
            _plain(name): index for index, names in enumerate(self._synonyms) for name in names
        }
        containing = [name for name in index_of if f" {wanted} " in f" {name} "]
        similar = difflib.get_close_matches(wanted, index_of, n=most, cutoff=0.7)
        return list(dict.fromkeys(index_of[name] for name in containing + similar))[:most]

    def _listed(self, indices: Iterable[int]) -> str:
        return ", ".join(f"{self.names[index]} ({index})" for index in indices)


def _plain(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


@cache
def imagenet_descriptions(subset: str) -> list[str]:
    from timm.data import ImageNetInfo  # slow to import, and only ImageNet models need it

    return list(ImageNetInfo(subset).label_descriptions())


def has_names(labels: Labels) -> bool:
    return labels != Labels.numbered(len(labels))
