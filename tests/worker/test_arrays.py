"""Arrays of other libraries. JAX on the CPU computes in the background, as it does on a device."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import torsh_widget as tw

from ..versions import jax_waits_to_donate
from .reading import stored

pytestmark = pytest.mark.slow

# In a process of its own, since JAX's threads make every later fork unsafe.
JAX = f"""
        sys.path.append({str(Path(__file__).parents[2])!r})
        import jax, jax.numpy as jnp
        from tests.worker.held import held_zero, switch
"""


def test_jax_values_are_logged_before_they_are_ready_and_arrive_exactly(execute):
    if jax_waits_to_donate():
        pytest.skip("needs a newer JAX")
    _, errors = execute(
        JAX
        + """
        add_one = jax.jit(lambda count: count + 1, donate_argnums=0)
        with tw.Publisher("job") as pub:
            zero = held_zero()
            count = zero + 0
            for step in range(2):
                pub.log(count=count, plain=float(step))
                donated, count = count, add_one(count)
                assert donated.is_deleted()
            pub.log(count=count, half=(zero + 0.1).astype(jnp.bfloat16)[None], nan=zero / 0, odd=zero + 1j)
            jax.jit(lambda: pub.log(closed_over=zero))()
            assert not zero.is_ready()
            switch[:] = 1
            pub.log(ready=jnp.float32(0.1).block_until_ready())
            pub.log(donated=donated)
            jax.jit(lambda traced: pub.log(traced=traced))(1.0)
        """
    )
    assert stored("count") == {0: 0, 1: 1, 2: 2}
    assert stored("plain") == {0: 0, 1: 1}
    assert stored("half") == {2: 0.10009765625}
    assert stored("closed_over") == {2: 0}
    assert stored("ready") == {2: float(np.float32(0.1))}
    assert np.isnan(stored("nan")[2])
    assert errors.count("was not logged") == 3
    assert "'odd' was not logged" in errors
    assert "donated or deleted" in errors
    assert "traced array" in errors


def test_keras_variables_are_read_as_they_were_at_the_call(execute, monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    execute(
        JAX
        + """
        import keras

        variable = keras.Variable([0.0])
        with tw.Publisher("job") as pub:
            zero = held_zero()
            for step in range(2):
                variable.assign(zero[None] + step)
                pub.log(variable=variable)
            assert not zero.is_ready()
            switch[:] = 1
        """
    )
    assert stored("variable") == {0: 0, 1: 1}


@pytest.mark.parametrize(
    ("library", "make", "increase"),
    [
        ("mlx.core", "library.array([0.5], dtype=library.bfloat16)", "value += 1"),
        ("tensorflow", "library.Variable([0.5], dtype='bfloat16')", "value.assign_add([1])"),
        ("tensorflow", "library.constant(0.5)", "value += 1"),
        pytest.param("cupy", "library.array([0.5])", "value += 1", marks=pytest.mark.gpu),
    ],
)
def test_other_libraries_arrays_where_they_are_installed(execute, library, make, increase):
    if find_spec(library.partition(".")[0]) is None:
        pytest.skip(f"needs {library}")
    execute(
        f"""
        import {library} as library

        value = {make}
        with tw.Publisher("job") as pub:
            for step in range(200):
                pub.log(value=value)
                if step < 100:
                    {increase}
        """
    )
    assert stored("value") == {step: min(step, 100) + 0.5 for step in range(200)}


def test_any_holder_of_a_number_is_read_at_the_call(pub):
    class Holder:
        def __array__(self):
            return held

    class Shaped(Holder):
        shape = (1,)

    held = np.zeros(1)
    for _ in range(2):
        pub.log(bare=Holder(), shaped=Shaped())
        held += 1
    held = np.zeros(2)
    with pytest.warns(tw.TorshWidgetWarning, match=r"its shape is \(2,\)"):
        pub.log(bare=Holder())
    pub.close()
    assert stored("bare") == stored("shaped") == {0: 0, 1: 1}
