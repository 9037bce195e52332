"""A small card, played by a network that raises PyTorch's own errors."""

import numpy as np
import pytest
import torch

from conceptloop.runtime import memory
from conceptloop.runtime.backoff import within_memory
from conceptloop.runtime.data import batches, predict
from conceptloop.runtime.device_errors import is_device_error, is_out_of_memory
from conceptloop.runtime.passes import batch_size, fast_passes
from tests.method.tiny import parts, tiny

CPU = torch.device("cpu")


def on_a_small_card(model, pictures):
    def refuse(_, inputs):
        if len(inputs[0]) > pictures:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    model.network.register_forward_pre_hook(refuse)
    return model


def test_predictions_on_a_small_card_are_those_on_a_large_one():
    data, usual = parts(30), batch_size(CPU, (48, 48))
    assert np.allclose(predict(on_a_small_card(tiny(), 3), data), predict(tiny(), data), atol=1e-5)
    assert batch_size(CPU, (48, 48)) == usual > 30


def test_any_work_in_batches_goes_on_with_smaller_ones_and_sees_every_row_once():
    model, data = on_a_small_card(tiny(), 5), parts(30)

    def work():
        return [rows for rows, batch in batches(data, CPU) if model(batch.pictures).isfinite().all()]

    seen = within_memory(work)
    assert np.concatenate(seen).tolist() == list(range(30)) and len(seen[0]) == 5


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("full"), RuntimeError("shapes do not match")])
def test_what_smaller_batches_cannot_cure_is_raised(error):
    sizes = []

    def work():
        sizes.append(batch_size(CPU, (224, 224)))
        raise error

    with pytest.raises(type(error)):
        within_memory(work)
    assert sizes == ([8, 4, 2, 1] if is_out_of_memory(error) else [8])


def test_the_batch_follows_the_free_memory_and_the_heaviest_network_in_use(monkeypatch):
    model, size = tiny(), (48, 48)
    usual, each = batch_size(CPU, size), memory._saved_bytes(model, 11, size) / 11
    monkeypatch.setattr(memory, "_free_bytes", lambda _: 50 * each)
    with fast_passes(model, size, exact=True):
        count = batch_size(CPU, size)
        assert 8 <= count <= 25
        with fast_passes(tiny(), size):
            assert batch_size(CPU, size) == count
        monkeypatch.setattr(memory, "_free_bytes", lambda _: 0)
        assert batch_size(CPU, size) == 1
    assert batch_size(CPU, size) == usual


@pytest.mark.parametrize(
    ("error", "full", "device"),
    [
        (torch.OutOfMemoryError("CUDA out of memory."), True, True),
        (torch.AcceleratorError("CUDA error: out of memory"), True, True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(h)`"), True, True),
        (RuntimeError("GET was unable to find an engine to execute this computation"), True, True),
        (MemoryError(), True, True),
        (torch.AcceleratorError("CUDA error: an illegal memory access was encountered"), False, True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"), False, True),
        (RuntimeError("derivative for aten::grid_sampler_2d_backward is not implemented"), False, False),
        (RuntimeError("Input type (torch.cuda.FloatTensor) and weight type differ"), False, False),
        (ValueError("CUDA error"), False, False),
    ],
)
def test_a_device_error_is_told_from_a_fault_of_the_model(error, full, device):
    assert (is_out_of_memory(error), is_device_error(error)) == (full, device)


def test_the_hosts_own_refusal_of_memory_is_recognised():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(2**60, dtype=torch.uint8)
    assert is_out_of_memory(raised.value)
