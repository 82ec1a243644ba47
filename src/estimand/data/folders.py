"""What the names of folders say: the split, and the class."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from estimand.data.labels import tidy_labels

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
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


def words_of(name: str) -> set[str]:
    """The words of a name such as x_train, trainImages or xtest."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\b[xyXY])(?=(?i:train|test|val))", " ", name)
    return set(re.split(r"[^a-z0-9]+", spaced.lower()))


def split_named_in(name: str) -> str | None:
    splits = {SPLIT_NAMES[word] for word in words_of(name) & SPLIT_NAMES.keys()}
    return splits.pop() if len(splits) == 1 else None


def _take_split(folders: list[list[str]]) -> list[str] | None:
    """Remove from `folders` the level that names the split, and return what it said."""
    for depth in range(max(map(len, folders))):
        names = ["".join(folder[depth : depth + 1]) for folder in folders]
        parts = list(map(split_named_in, names))
        exact = {SPLIT_NAMES.get(name.lower()) for name in names} - {None}
        # One such name may be a class, as may a bullet_train and a test_tube among many.
        throughout = all(part or not name for part, name in zip(parts, names, strict=True))
        if len(exact) > 1 or (throughout and len(set(parts) - {None}) > 1):
            above = {tuple(f[:depth]) for f, part in zip(folders, parts, strict=True) if part}
            by_class = len(above) > 1  # cat/train and dog/train
            for folder, part in zip(folders, parts, strict=True):
                if part:
                    below = folder[depth + 1 :]
                    if len(below) > 1 and below[0] == folder[depth]:  # train/train/cat
                        del below[0]
                    folder[:] = folder[:depth] if by_class else below
            return [part or "train" for part in parts]
    return None
