"""Media of arrays that a device is still computing, or that ranks share."""

from pathlib import Path

import numpy as np
import pytest
import torch

import torsh_widget as tw

from ..integrations.devices import needs_cuda
from ..versions import needs_torch
from ..worker.conftest import execute, start  # noqa: F401
from .round_trip import loaded

# ruff: noqa: F811


@pytest.mark.slow
def test_jax_is_not_waited_for_and_may_reuse_the_buffer(execute):
    execute(
        f"""
        sys.path.append({str(Path(__file__).parents[2])!r})
        import jax.numpy as jnp
        from tests.worker.held import held_zero, switch

        with tw.Publisher("job") as pub:
            for is_held in (False, True):  # the first round compiles
                zero = held_zero()
                switch[:] = not is_held
                x = (zero + jnp.eye(8)).astype(jnp.bfloat16)
                pub.log(loss=0.5, i=tw.Image(x), h=tw.Histogram(x), t=tw.Table(x))
                assert not (is_held and x.is_ready())
                x.delete()
                switch[:] = 1
                pub.flush()
        """
    )
    run = loaded()
    np.testing.assert_array_equal(np.squeeze(run.media("i")["value"][1]), np.eye(8) * 255)
    np.testing.assert_array_equal(run.media("t")["value"][1], np.eye(8))
    assert run.media("h")["value"][1].counts[[0, -1]].tolist() == [56, 8]


@pytest.mark.slow
@needs_torch("2.5", "a public DTensor")
def test_a_dtensor_is_never_gathered(execute):
    _, errors = execute(
        """
        import torch
        from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, init_device_mesh
        from torch.testing._internal.distributed.fake_pg import FakeStore

        torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
        mesh = init_device_mesh("cpu", (2,))
        with tw.Publisher("job") as pub:
            for name, place in {"whole": Replicate(), "shard": Shard(0), "partial": Partial()}.items():
                x = DTensor.from_local(torch.eye(8), mesh, [place])
                pub.log({name: {"i": tw.Image(x), "h": tw.Histogram(x), "t": tw.Table(x)}})
        """
    )
    run = loaded()
    assert run.media_names == ["shard/h", "whole/h", "whole/i", "whole/t"]
    assert run.media("shard/h")["value"][0].counts.sum() == 64
    assert "count only this rank's part" in errors


class TestOnCuda:
    pytestmark = needs_cuda

    def test_nothing_waits_for_the_device(self):
        x, large = torch.eye(8, device="cuda"), torch.randn(5_000_000, device="cuda")
        expected = large.double().cpu().numpy()
        with tw.Publisher("job") as pub:
            torch.cuda.set_sync_debug_mode("error")
            try:
                pub.log(i=tw.Image(x.bfloat16()), h=tw.Histogram(large), t=tw.Table([{"a": x[0, 0]}]))
            finally:
                torch.cuda.set_sync_debug_mode("default")
            x.zero_()
            large.zero_()
        run = loaded()
        counts, edges = run.media("h")["value"][0]
        np.testing.assert_array_equal(counts, np.histogram(expected, edges)[0])
        np.testing.assert_array_equal(np.squeeze(run.media("i")["value"][0]), np.eye(8) * 255)
        assert run.media("t")["value"][0]["a"].tolist() == [1.0]
