import jax
import jax.numpy as jnp
import numpy as np

from sweep.compute.two_stages import in_two_stages


def test_small_work_goes_first_and_the_results_are_the_same():
    def function(arrays):
        rows, columns = arrays
        small = jnp.exp(rows) * np.arange(300, dtype="float32")[:, None]
        large = jnp.sin(small + columns)
        return {"small": small, "large": large, "after": jnp.cos(large[0, 0]), "fixed": 2.0}

    programs = []

    def recording(stage):
        def call(*arrays):
            programs.append(str(jax.make_jaxpr(stage)(*arrays)))
            return stage(*arrays)

        return call

    rows = np.linspace(-1, 0, 300, dtype="float32")[:, None]
    columns = np.linspace(0, 1, 200, dtype="float32")[None, :]
    found = in_two_stages(function, recording, recording)((rows, columns))
    for name, expected in function((rows, columns)).items():
        np.testing.assert_array_equal(found[name], expected)
    held = [[name in program for name in (" exp ", " sin ", " cos ")] for program in programs]
    assert held == [[True, False, False], [False, True, True]]
