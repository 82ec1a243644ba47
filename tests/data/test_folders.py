import pytest

from estimand.data.folders import read_folder_names


@pytest.mark.parametrize(
    ("folders", "labels", "split"),
    [
        ("a/training_set/cat a/training_set/dog a/test_set/cat", "cat dog cat", "train train test"),
        ("train/train/cat train/train/dog test/test/cat", "cat dog cat", "train train test"),
        ("cat/train cat/val dog/train", "cat cat dog", "train validation train"),
        ("data/train/cat data/test/dog docs", "cat dog docs", "train test train"),
        ("train/cat train/dog test test_hard", "cat dog  ", "train train test test"),
        ("train/car train/train test/train", "car train train", "train train test"),
        ("bullet_train test_tube zebra", "bullet_train test_tube zebra", None),
        ("train/Cat train/dog train/dog/old test/cat", "cat dog dog cat", "train train train test"),
    ],
)
def test_common_layouts(folders, labels, split):
    found_labels, found_split = read_folder_names([f"{name}/a.png" for name in folders.split()])
    assert " ".join(found_labels).lower() == labels
    assert len(set(found_labels)) == len(set(labels.split(" ")))
    assert (found_split if found_split is None else " ".join(found_split)) == split
