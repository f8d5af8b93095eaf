import jax
import jax.numpy as jnp
import numpy as np

from sweep.compute.two_stages import in_two_stages

NAMES = (" exp ", " sin ", " cos ", " log ", " tanh ")


def test_small_work_goes_first_and_the_results_are_the_same():
    def function(arrays):
        rows, columns = arrays
        small = jnp.exp(rows) * np.arange(300, dtype="float32")[:, None]
        large = jnp.sin(small + columns)
        jnp.tanh(large * jnp.log(rows))  # No result needs it.
        return {"small": small, "large": large, "after": jnp.cos(large[0, 0]), "fixed": 2.0}

    programs = []

    def recording(stage):
        def call(*arrays):
            programs.append(str(jax.make_jaxpr(stage)(*arrays)))
            return stage(*arrays)

        return jax.jit(call)

    rows = np.linspace(-1, 0, 300, dtype="float32")[:, None]
    columns = np.linspace(0, 1, 2000, dtype="float32")[None, :]
    found = in_two_stages(function, recording, recording)((rows, columns))
    for name, expected in function((rows, columns)).items():
        np.testing.assert_array_equal(found[name], expected)
    held = [[name in program for name in NAMES] for program in programs]
    assert sorted(held) == [[False, True, True, False, False], [True, False, False, False, False]]
