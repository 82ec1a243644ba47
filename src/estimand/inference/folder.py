"""A saved posterior: weighted draws of every site, and no code."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from estimand.estimate import Results
from estimand.storage import read_arrays, write_arrays
from estimand.storage.files import must_be_whole
from estimand.storage.folders import POSTERIOR_MANIFEST, new_folder
from estimand.storage.manifests import read_manifest, write_manifest
from estimand.storage.trees import named_arrays

FORMAT, FORMAT_VERSION = "estimand posterior", 1
DRAWS = "draws.safetensors"


class Stored(NamedTuple):
    results: Results
    draws: dict[str, np.ndarray]
    weights: np.ndarray
    log_weights: np.ndarray
    params: dict[str, Any]
    guide_parameters: Any

    def write(self, folder: Path) -> None:
        arrays: list[np.ndarray] = []
        layout = {
            name: _laid_out(part, arrays)
            for name, part in self._asdict().items()
            if name != "results"
        }
        # JSON has no infinity, which k-hat and the ELBO can be.
        results = json.loads(json.dumps(self.results.to_json()), parse_constant=str)
        with new_folder(folder):
            write_arrays(
                folder / DRAWS, {str(at): array for at, array in enumerate(arrays)}, layout
            )
            write_manifest(folder / POSTERIOR_MANIFEST, FORMAT, FORMAT_VERSION, results)

    @classmethod
    def read(cls, folder: Path) -> "Stored":
        record = read_manifest(folder / POSTERIOR_MANIFEST, FORMAT, FORMAT_VERSION)
        with must_be_whole(folder / POSTERIOR_MANIFEST):
            for figure in record["figures"].values():
                figure["value"] = float(figure["value"])
            results = Results.from_json(record)
        arrays, layout = read_arrays(folder / DRAWS)
        with must_be_whole(folder / DRAWS):
            return cls(results, **{name: _rebuilt(part, arrays) for name, part in layout.items()})


def _laid_out(tree: Any, arrays: list[np.ndarray]) -> Any:
    """The tree as JSON. Each array moves to `arrays`, and leaves its number there in its place."""
    if isinstance(tree, dict):
        return {str(name): _laid_out(part, arrays) for name, part in tree.items()}
    if isinstance(tree, list | tuple):
        return [_laid_out(part, arrays) for part in tree]
    if tree is None:
        return None
    if not isinstance(tree, np.ndarray | np.generic):
        return _laid_out(named_arrays(tree), arrays)
    arrays.append(np.asarray(tree))
    return len(arrays) - 1


def _rebuilt(layout: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(layout, dict):
        return {name: _rebuilt(part, arrays) for name, part in layout.items()}
    if isinstance(layout, list):
        return [_rebuilt(part, arrays) for part in layout]
    return None if layout is None else arrays[str(layout)]
