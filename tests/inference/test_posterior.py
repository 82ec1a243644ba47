import json
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import deterministic, sample

import estimand as es

X = np.array([1.0, 2, 3])
Y, VARIANCE = np.array([2.0, 3, 7]), 1 / (1 + X @ X)
MEAN = VARIANCE * X @ Y


def line(x, y=None):
    slope = sample("slope", dist.Normal())
    sample("y", dist.Normal(deterministic("$trend$", slope * x)), obs=y)


@pytest.fixture(scope="module")
def posterior():
    return es.fit(line, {"x": X, "y": Y})


def test_the_summary_has_a_row_for_each_element(posterior):
    table = posterior.summary()
    assert list(table.index) == ["slope", "$trend$[0]", "$trend$[1]", "$trend$[2]"]
    sd = VARIANCE**0.5
    expected = [MEAN, sd, MEAN - 1.645 * sd, MEAN, MEAN + 1.645 * sd]
    np.testing.assert_allclose(table.loc["slope"], expected, atol=0.1 * sd)


@pytest.mark.parametrize(("data", "x"), [(None, X), ({"x": np.array([10.0])}, np.array([10]))])
def test_predictions_draw_the_observations_afresh(posterior, data, x, tight):
    draws = posterior.predict(data, 5000)
    assert set(draws) == {"y", "$trend$"}
    assert tight(draws["y"], MEAN * x, np.sqrt(1 + VARIANCE * x**2))


def test_latents_of_other_rows_are_drawn_anew(tight):
    def model(rows, y=None):
        noise = sample("noise", dist.Normal(), sample_shape=(rows,))
        sample("y", dist.Normal(noise.mean()), obs=y, sample_shape=(rows,))

    posterior = es.fit(model, {"rows": 3, "y": Y})
    assert posterior.predict(count=5)["y"].shape == (5, 3)
    assert tight(posterior.predict({"rows": 1}, 5000)["y"], 0, 2**0.5)


def test_arviz_gets_the_draws_and_the_verdict(posterior):
    group = posterior.to_arviz(50)["posterior"]
    np.testing.assert_array_equal(group["$trend$"][0], posterior.sample(50)["$trend$"])
    assert group.attrs["reliable"] == 1


def test_the_plot_names_each_marginal(posterior, tmp_path):
    titles = [axes.get_title("left") for axes in posterior.plot(tmp_path / "plot.png").axes]
    assert titles[2:4] == ["slope", "$trend$[0]"]


def test_a_saved_posterior_opens_without_its_model(posterior, tmp_path):
    posterior.save(tmp_path / "fit")
    loaded = es.load(tmp_path / "fit")
    assert loaded.results == posterior.results
    for name, draws in posterior.sample(100, seed=3).items():
        np.testing.assert_array_equal(loaded.sample(100, seed=3)[name], draws)
    np.testing.assert_array_equal(
        loaded.predict({"x": X}, 5, model=line)["y"], posterior.predict(count=5)["y"]
    )
    with pytest.raises(es.InputError, match="code is never stored"):
        loaded.predict()
    with pytest.raises(es.InputError, match="never overwritten"):
        posterior.save(tmp_path / "fit")


def test_a_future_or_damaged_folder_is_explained(posterior, tmp_path):
    posterior.save(tmp_path)
    (tmp_path / "draws.safetensors").write_bytes(b"cut")
    with pytest.raises(es.InputError, match="missing or damaged"):
        es.Posterior.load(tmp_path)
    manifest = tmp_path / "posterior.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(es.InputError, match="Upgrade estimand"):
        es.Posterior.load(tmp_path)


def test_a_posterior_of_format_version_1_still_opens():
    loaded = es.Posterior.load(Path(__file__).parent / "stored" / "version-1")
    assert loaded.reliable
    assert loaded.params["shift"] == pytest.approx(2.0635, abs=1e-4)
    assert loaded.summary().loc["z", "sd"] == pytest.approx(0.5**0.5, rel=0.05)


def test_unknown_sites_and_impossible_counts_are_refused(posterior):
    with pytest.raises(es.InputError, match=r"The sites are \['slope'"):
        posterior.sample(sites=["w"])
    with pytest.raises(es.InputError, match="number of draws"):
        posterior.sample(10**10)
