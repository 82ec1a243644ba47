"""Agreement with movement_primitives, whose weights are our pushes times the stiffness."""

import numpy as np
from movement_primitives.dmp import DMP

from estimand.acting.primitives import STIFFNESS
from estimand.policy import Primitive


def test_a_primitive_moves_as_movement_primitives_does():
    time = np.linspace(0, 1, 2001)
    done = time[:, None] ** 3 * (10 - 15 * time[:, None] + 6 * time[:, None] ** 2)
    path = np.hstack([2 * done, np.sin(np.pi * done)])
    form = Primitive(bases=10).imitating(path, duration=1.0)
    theirs = DMP(2, execution_time=1.0, dt=1 / 2000, int_dt=1 / 2000, n_weights_per_dim=10)
    theirs.configure(start_y=path[0], goal_y=path[-1])
    theirs.set_weights(STIFFNESS * np.array(form.pushes).T.ravel())
    weights, position, velocity, ours = form.start(None, 5, 2), path[0], np.zeros(2), []
    for share in time:
        ours.append(position)
        velocity = velocity + form.output(weights, np.hstack([position, velocity, share])) / 2000
        position = position + velocity / 2000
    np.testing.assert_allclose(ours, theirs.open_loop()[1][: len(time)], atol=0.01)
