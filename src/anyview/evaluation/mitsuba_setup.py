"""Getting Mitsuba ready to load and trace a scene."""

from typing import Any

from anyview.errors import import_extra


def ready_mitsuba() -> Any:
    mitsuba, drjit = (import_extra(name, "mitsuba") for name in ("mitsuba", "drjit"))
    mitsuba.set_variant("scalar_rgb")
    if drjit.thread_count() < 2:  # as on one core, where loading would wait for ever for a worker
        drjit.set_thread_count(2)
    return mitsuba
