"""Files from the Hugging Face hub."""

from pathlib import Path

import huggingface_hub

from anyview.classifier.probes import describe
from anyview.errors import InputError


def cached_file(repository: str, filename: str) -> Path | None:
    found = huggingface_hub.try_to_load_from_cache(repository, filename)
    return Path(found) if isinstance(found, str) else None


def hub_file(repository: str, filename: str) -> Path:
    """The cached copy, with no round trip to the hub, or else a fresh download."""
    try:
        return cached_file(repository, filename) or Path(
            huggingface_hub.hf_hub_download(repository, filename)
        )
    except Exception as error:
        raise download_error(repository, error) from error


def download_error(name: str, error: Exception) -> InputError:
    cause: BaseException = error
    while cause.__cause__ is not None:  # the hub's own wrappers blame the connection for everything
        cause = cause.__cause__
    return InputError(
        f"--model {name} could not be downloaded ({describe(cause)}). Check the name and the "
        "connection, or give a local folder, or weights of your own as ARCHITECTURE@FILE."
    )
