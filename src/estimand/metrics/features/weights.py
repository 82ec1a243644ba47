"""Where pretrained weights come from, and the proof of which they are."""

import hashlib
from pathlib import Path

from estimand.errors import InputError
from estimand.storage.caches import cache_folder

OFFLINE = "Or pass --features local, which needs no download."


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def from_hub(repository: str, names: list[str]) -> list[Path]:
    from huggingface_hub import hf_hub_download

    try:
        return [Path(hf_hub_download(repository, name)) for name in names]
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        raise InputError(
            f"{repository} could not be downloaded ({_brief(error)}). Fetch {' and '.join(names)} "
            f"from https://huggingface.co/{repository} into a folder, and pass --weights FOLDER. "
            f"{OFFLINE}"
        ) from error


def from_address(address: str, sha256: str) -> Path:
    """The file is kept only if it is whole and has this hash."""
    from pooch import retrieve

    try:
        name = address.rpartition("/")[2]
        return Path(retrieve(address, f"sha256:{sha256}", name, cache_folder()))
    except (OSError, ValueError) as error:
        raise InputError(
            f"The weights could not be downloaded ({_brief(error)}). Fetch {address} by other "
            f"means, and pass --weights FILE. {OFFLINE}"
        ) from error


def _brief(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
