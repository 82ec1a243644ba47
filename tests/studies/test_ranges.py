import pytest
from hypothesis import given
from hypothesis import strategies as st

import estimand as es
from estimand.studies.plan import DIVERGED, DONE, Plan, Trial
from estimand.studies.ranges import Between, OneOf, read_ranges

TOML = """
preset = "Wide"
batch-size = 64
critic_steps = {low = 1, high = 3}

[WGAN-GP]
learning_rate = {low = 1e-4, high = 1e-3}
penalty = ["GP", "r1"]
"""


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_a_file_changes_the_preset_for_the_models_that_have_the_setting(start, tmp_path):
    (path := tmp_path / "ranges.toml").write_text(start + TOML, newline="\r\n")
    ranges = read_ranges(path)
    assert ranges.for_model("vae", 1) == {
        "learning_rate": Between(1e-5, 1e-2, log=True),
        "batch_size": OneOf((64,)),
    }
    own = ranges.for_model("wgan-gp", 1)
    assert own["learning_rate"] == Between(1e-4, 1e-3, log=True)
    assert (own["critic_steps"], own["penalty"]) == (Between(1, 3), OneOf(("gp", "r1")))


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"learning_rate": [1e-4, 1e-2]}, "may be a range or two choices"),
        ({"learning_rate": {"low": 1, "high": 0.1}}, "low <= high"),
        ({"learning_rate": {"min": 1, "max": 2}}, "must be a value"),
        ({"momentum": 1}, "from 0 to below 1"),
        ({"minutes": 5}, "The study itself sets"),
        ({"gan": 5}, "must be a table"),
        ("no-such.toml", "wide, narrow or a TOML file"),
    ],
)
def test_mistakes_are_named(ranges, message):
    with pytest.raises(es.InputError, match=message):
        read_ranges(ranges)


@given(st.integers(1, 50), st.integers(0, 50), st.booleans(), st.floats(0, 1, exclude_max=True))
def test_draws_keep_to_their_range_and_type(low, width, log, share):
    for kind in (int, float):
        drawn = Between(kind(low), kind(low + width), log).at(share)
        assert type(drawn) is kind and low <= drawn <= low + width


def plan(sampler, trials):
    space = {"learning_rate": Between(1e-5, 1e-1, log=True), "latents": Between(1, 4)}
    return Plan({"vae": space, "gan": space}, trials, 2, 1.0, None, 0, sampler)


def test_random_draws_are_even_and_alike_for_every_model(agrees):
    drawn = [plan("random", 1).drawn("vae", number) for number in range(1000)]
    assert agrees([[x["learning_rate"] < 1e-4, x["latents"] == 4] for x in drawn], 0.25)
    assert drawn[7] == plan("random", 1).drawn("gan", 7)


def test_a_guided_search_closes_in_and_only_the_best_is_rerun():
    own, known = plan("tpe", 30), {}
    while (trial := next(own.due(known))).stage == "search":
        settings = own.proposed(trial, known, None).settings
        rate = settings["learning_rate"]
        scores = (
            {} if rate > 0.01 or trial.model == "gan" else {"validation_frechet": abs(rate - 1e-3)}
        )
        status = DONE if scores else DIVERGED
        known[trial.name] = Trial(trial.model, "search", trial.number, 0, settings, status, scores)
    assert sum(known[f"vae-search-{at}"].loss < 9e-4 for at in range(15, 30)) > 8
    best = min(known.values(), key=lambda x: x.loss).settings
    assert [(x.model, x.seed, x.settings) for x in own.due(known)] == [
        ("vae", 30, best),
        ("vae", 31, best),
    ]
