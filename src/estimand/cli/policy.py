from pathlib import Path

import estimand as es
from estimand.cli.folders import numbered_folder, resumable
from estimand.cli.options import Json
from estimand.cli.output import say, show, stdout_kept_clean


def policy(
    environment: str,
    /,
    *,
    method: str | None = None,
    steps: float | None = None,
    out: Path | None = None,
    seeds: int | None = None,
    seed: int | None = None,
    policy: str | None = None,
    horizon: int | None = None,
    discount: float | None = None,
    learning_rate: float | None = None,
    max_kl: float | None = None,
    workers: int | None = None,
    resume: bool = False,
    json: Json = False,
) -> None:
    """Learn a policy for an environment, or compare methods, and write a report.

    Args:
        environment: A Gymnasium id, or lqr, least-command, via-point or batting.
        method: trpo (the default), vine, natural, enac, actor-critic, reinforce, gpomdp, pathwise,
            random-search, ars, cem, cma-es or fit-model. Several, with commas, are compared.
        steps: The most environment steps to learn from (default 100000).
        out: A new folder. By default runs/NAME-1, then runs/NAME-2, and so on.
        seeds: Compare over this many seeds, beside random search (default 5 for several methods).
        seed: Where the random numbers start (default 0).
        policy: linear, neural or primitive. By default the one that suits the method and task.
        horizon: The step at which an episode is cut. By default the environment's own limit.
        discount: What a reward one step later is worth.
        learning_rate: For the methods that step with Adam, and random search.
        max_kl: How far one step of trpo, vine, natural or enac may move the policy.
        workers: Processes that step Gymnasium (default one a core).
        resume: Go on with an interrupted run: the one in --out, or else the latest of this name.
    """
    out = out or numbered_folder(environment, latest=resume)
    options = {"steps": steps, "seed": seed, "policy": policy, "horizon": horizon}
    options |= {"discount": discount, "learning_rate": learning_rate, "max_kl": max_kl}
    options |= {"seeds": seeds, "workers": workers}
    given: dict = {name: value for name, value in options.items() if value is not None}
    found: es.policy.Policy | es.policy.Comparison
    with resumable(out), stdout_kept_clean():
        if seeds is None and "," not in (method or ""):
            found = es.policy.train(environment, method, out=out, resume=resume, **given)
        else:
            found = es.policy.compare(
                environment, method or "trpo", out=out, resume=resume, **given
            )
    assert found.results is not None
    show(found.results, json)
    say(f"\n{' '.join(found.verdict)}\nReport: {out / 'report.html'}")
