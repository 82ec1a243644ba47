import numpy as np
import pytest

from estimand.ranking import clear_leads, interquartile_band, leads_in_words


def test_the_interquartile_mean_ignores_the_outer_quarters():
    band = interquartile_band([-1e6, 1, 2, 3, 4, 5, 6, 1e9])
    assert band.middle == 3.5 and band.low < 3.5 < band.high


def test_intervals_cover_the_truth_about_as_often_as_they_say(rng):
    band = interquartile_band(rng.normal(size=(10, 400)))
    assert np.mean((band.low < 0) & (band.high > 0)) == pytest.approx(0.93, abs=0.04)


def test_equal_methods_are_seldom_told_apart(rng):
    alarms = [
        bool(clear_leads(dict(zip("abcd", rng.normal(size=(4, 4)), strict=True))))
        for _ in range(200)
    ]
    assert np.mean(alarms) < 0.08


def test_words():
    runs = {"low": [0, 1, 2], "a": [500] * 3, "b": [500] * 3, "alone": [900]}
    assert leads_in_words(runs) == (
        "By more than the noise between seeds, a and b beat low. "
        "Every other difference is within it."
    )
    assert leads_in_words({"a": [0, 2], "b": [1, 3]}).startswith("No difference")
