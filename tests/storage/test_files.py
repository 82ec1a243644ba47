import numpy as np
import pytest

import estimand as es
from estimand.storage import read_arrays, write_arrays, write_atomically
from estimand.storage.folders import sole_writer
from estimand.storage.trees import named_arrays, with_named_arrays


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "kept").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "kept") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"kept": b"old"}


def test_transposed_and_scalar_arrays_come_back_as_they_were(tmp_path):
    arrays = {"turned": np.arange(6).reshape(2, 3).T, "scalar": np.asarray(np.float32(2))}
    write_arrays(tmp_path / "a", arrays, {"step": 3})
    found, record = read_arrays(tmp_path / "a")
    np.testing.assert_equal(found, arrays)
    assert (found["scalar"].shape, record) == ((), {"step": 3})


def test_weights_are_matched_by_name():
    stored = named_arrays({"a": np.zeros(2), "b": [np.ones(2)]})
    assert with_named_arrays({"b": [np.empty(2)], "a": np.empty(2)}, stored)["b"][0].all()
    with pytest.raises(es.InputError, match=r"b\.0 is \(2,\) in the file and absent"):
        with_named_arrays({"a": np.empty(2), "c": [np.empty(2)]}, stored)


def test_a_folder_has_one_writer_at_a_time(tmp_path):
    with sole_writer(tmp_path), pytest.raises(es.InputError, match="Another process"):
        sole_writer(tmp_path).__enter__()
