"""What the names of folders say: the split, and the class."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from estimand.data.labels import tidy_labels

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}


def read_folder_names(names: Sequence[str]) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The label and the split of each file. Either is None where the folders do not give it."""
    parents, folder_of = np.unique([name.rpartition("/")[0] for name in names], return_inverse=True)
    folders: list[list[str]] = [parent.split("/") if parent else [] for parent in parents.tolist()]
    split = _take_split(folders)
    # Files that lie loose beside the class folders do not hide a wrapper round all of those.
    levels = zip(*filter(None, folders), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    labels = [folder[shared] if len(folder) > shared else "" for folder in folders]
    return (
        tidy_labels(np.array(labels))[folder_of] if len(set(labels) - {""}) > 1 else None,
        None if split is None else np.array(split)[folder_of],
    )


def _take_split(folders: list[list[str]]) -> list[str] | None:
    """Remove from `folders` the level that names the split, and return what it said."""
    for depth in range(max(map(len, folders))):
        parts = [SPLIT_NAMES.get("".join(folder[depth : depth + 1]).lower()) for folder in folders]
        # One such name alone may be a class: the train beside the car and the bus.
        if len(set(parts) - {None}) > 1:
            for folder, part in zip(folders, parts, strict=True):
                if part:
                    del folder[depth]
            return [part or "train" for part in parts]
    return None
