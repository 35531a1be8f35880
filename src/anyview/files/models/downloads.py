"""Files from the Hugging Face hub."""

from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import EntryNotFoundError

from anyview.classifier.probes import describe
from anyview.errors import InputError

PATIENCE_SECONDS = 20
_WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


def cached_file(repository: str, filename: str) -> Path | None:
    found = huggingface_hub.try_to_load_from_cache(repository, filename)
    return Path(found) if isinstance(found, str) else None


def hub_file(repository: str, filename: str) -> Path:
    """The cached copy, with no round trip to the hub, or else a fresh download."""
    if path := cached_file(repository, filename):
        return path
    require_reachable(repository, filename)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, filename))
    except Exception as error:
        raise download_error(repository, error) from error


def has_cached_weights(repository: str) -> bool:
    return any(cached_file(repository, name) for name in _WEIGHT_FILES)


def require_reachable(repository: str, filename: str) -> None:
    """Ask once before downloading: the hub's client retries a dead connection for half a minute."""
    try:
        url = huggingface_hub.hf_hub_url(repository, filename)
        huggingface_hub.get_hf_file_metadata(url, timeout=PATIENCE_SECONDS)
    except EntryNotFoundError:
        pass  # the repository answers, and may hold its weights in another format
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
