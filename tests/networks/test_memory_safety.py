CONVOLUTIONS = """
from estimand.networks.adversarial import Pyramid
from estimand.networks.convolution import Upsample
from estimand.training.compiling import compiled

rng = np.random.default_rng(0)
for shape in [(16, 28, 28, 1), (16, 26, 22, 3)]:
    critic = Pyramid((2, 2), (8, 8), 8, 1).critic(rng, shape[1:], 1, False)
    for network in (critic, Upsample(rng, shape[3], 3, 2)):
        guarded(compiled(lambda x: network(2 * x - 1)), shape)
"""


def test_compiled_convolutions_read_nothing_outside_their_input(survives):
    assert survives(CONVOLUTIONS)
