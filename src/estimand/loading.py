"""`load`: whatever a folder holds."""

import os
from pathlib import Path
from typing import Any


def load(folder: str | os.PathLike[str], *, encoder: Any = None, decoder: Any = None) -> Any:
    """Reopen a `Run` or a `Posterior`. A run with your own networks needs them again, untrained."""
    # Each kind imports only what it needs.
    if (Path(folder).expanduser() / "posterior.json").exists():
        from estimand.inference.posterior import Posterior

        return Posterior.load(folder)
    from estimand.runs import run

    return run.load(folder, encoder=encoder, decoder=decoder)
