"""What every worker needs, packed once: the models with their weights, and the settings."""

import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType

from anyview.api.models import Models
from anyview.api.settings import Settings
from anyview.errors import InputError, import_extra


def pack(models: Models, settings: Mapping[str, Settings]) -> bytes:
    """The user's own code goes with it. Installed packages must be on the workers already."""
    cloudpickle = import_extra("ray.cloudpickle", "ray")
    modules = list(_users_modules())
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps((models.classifiers, models.sources, dict(settings)))
    except Exception as error:
        raise InputError(
            f"--model {', '.join(models.names)} cannot be sent to workers ({error}). "
            "Make it picklable, or leave out --workers and --ray."
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _users_modules() -> Iterator[ModuleType]:
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    installed = [*map(Path, libraries), Path(__file__).parents[2]]
    for name, module in list(sys.modules.items()):
        attributes = getattr(module, "__dict__", {})
        file = Path(attributes.get("__file__") or "")
        is_source = file.is_absolute() and file.suffix == ".py" and attributes["__name__"] == name
        if is_source and not any(map(file.is_relative_to, installed)):
            yield module
