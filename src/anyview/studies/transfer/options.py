"""The attack options, checked and turned into plans before any model is loaded."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from anyview.errors import InputError
from anyview.recipes.classic import LEVEL, METHODS, NORMS, Plan

Amount = str | float
DEFAULT_EPS = {"linf": "4/255", "l2": "0.5"}


@dataclass(frozen=True)
class Attack:
    """One method at one eps. `method` and `eps` are spelt as the user gave them."""

    method: str
    eps: str
    eps_value: float
    plan: Plan

    def __str__(self) -> str:
        return f"{self.method} at {self.eps}"


def plan_attacks(
    methods: str | Iterable[str],
    eps: Amount | Iterable[Amount] | None,
    norm: str,
    alpha: Amount | None,
    steps: int | None,
) -> list[Attack]:
    norm = _norm(norm)
    if steps is not None and (not isinstance(steps, Integral) or steps < 1):
        raise InputError(f"--steps is {steps!r}: give a whole number, 1 or more.")
    if eps is None:
        eps = DEFAULT_EPS[norm]
    step_size = None if alpha is None else _amount(str(alpha).strip(), "--alpha", norm)
    if step_size == 0:
        raise InputError("--alpha 0 would move nothing. Give a step such as 1/255.")
    sizes = {text: _amount(text, "--eps", norm) for text in _listed(eps, "--eps")}
    attacks = []
    for typed in _listed(methods, "--method"):
        method = _method(typed)
        for text, value in ({"0": 0.0} if method == "none" else sizes).items():
            plan = Plan.of(method, norm, value, step_size, steps)
            attacks.append(Attack(typed, text, value, plan))
    return attacks


def _norm(norm: str) -> str:
    plain = str(norm).lower().replace("-", "").replace("_", "")
    plain = {"inf": "linf", "linfinity": "linf", "2": "l2"}.get(plain, plain)
    if plain not in NORMS:
        raise InputError(f"--norm {norm} is not known. Choose from: {', '.join(NORMS)}.")
    return plain


def _listed(values: Any, option: str) -> list[str]:
    many = isinstance(values, Iterable) and not isinstance(values, str)
    parts = [part.strip() for v in (values if many else [values]) for part in _spelt(v).split(",")]
    if not any(parts):
        raise InputError(f"{option} is empty. Give at least one value.")
    return list(dict.fromkeys(filter(None, parts)))


def _spelt(value: Any) -> str:
    """Python turns 4 / 255 into 0.01568627450980392, which nobody wants on a chart."""
    if isinstance(value, float) and 0 < value < 1 and abs(value * 255 - round(value * 255)) < 1e-9:
        return f"{round(value * 255)}/255" if len(str(value)) > 6 else str(value)
    return str(value)


def _method(typed: str) -> str:
    known = {method.replace("-", ""): method for method in METHODS}
    plain = typed.lower().replace("-", "").replace("_", "")
    if plain not in known:
        raise InputError(f"--method {typed} is not known. Choose from: {', '.join(METHODS)}.")
    return known[plain]


def _amount(text: str, option: str, norm: str) -> float:
    top, slash, bottom = text.partition("/")
    try:
        value = float(top) / (float(bottom) if slash else 1)
    except ValueError, ZeroDivisionError:
        value = math.nan
    if not 0 <= value < 1 / LEVEL**2:
        raise InputError(f"{option} {text} is not a size. Write it as 4/255 or 0.0157.")
    if norm == "linf" and (value > 1 or (value == 1 and not slash)):
        hint = f"{value:g}/255" if value <= 255 else "4/255"
        raise InputError(
            f"{option} {text} spans the whole range of a pixel, which runs from 0 to 1. "
            f"For 8-bit levels, write {option} {hint}."
        )
    return value
