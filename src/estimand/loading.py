"""`load`: whatever a folder holds."""

from importlib import import_module
from pathlib import Path
from typing import Any

from estimand.storage.folders import PathLike
from estimand.storage.manifests import kind_of

KINDS = {  # Each imports only what it needs.
    "estimand posterior": ("inference.posterior", "Posterior"),
    "estimand policy": ("policy", "Policy"),
    "estimand policy comparison": ("policy", "Comparison"),
    "estimand study": ("studies.findings", "Study"),
}


def load(folder: PathLike, *, encoder: Any = None, decoder: Any = None) -> Any:
    """Reopen a run, posterior, study, policy or comparison.

    A run with your own networks needs them again, untrained.
    """
    if (kind := kind_of(Path(folder).expanduser())) in KINDS:
        module, name = KINDS[kind]
        return getattr(import_module(f"estimand.{module}"), name).load(folder)
    from estimand.runs import run

    return run.load(folder, encoder=encoder, decoder=decoder)
