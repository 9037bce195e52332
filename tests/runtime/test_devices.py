"""Hosts with a GPU, played by PyTorch's own messages."""

from contextlib import contextmanager, nullcontext

import pytest
import torch

from conceptloop.errors import Refusal
from conceptloop.runtime import devices, passes
from conceptloop.runtime.classifier import Classifier
from tests.method.tiny import tiny

OLD_DRIVER = RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Please update")
OLD_CARD = torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device\n…")


@pytest.fixture
def gpu_that_raises(monkeypatch):
    def install(error):
        def launch(*_, **__):
            raise error

        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch, "ones", launch)

    return install


@pytest.mark.parametrize(("error", "cause"), [(OLD_DRIVER, "driver is too old"), (OLD_CARD, "for the card")])
def test_an_unusable_gpu_is_named_with_the_install_that_helps(gpu_that_raises, error, cause):
    gpu_that_raises(error)
    name, _, warning = devices.probe_device("auto")
    assert name == "cpu" and cause in warning
    assert f"torch=={torch.__version__.partition('+')[0]} " in warning and warning.endswith("/whl/cu126")
    with pytest.raises(Refusal, match=f"cuda cannot be used.*{cause}.*cu126"):
        devices.probe_device("cuda")


def test_a_gpu_that_is_only_full_is_kept(gpu_that_raises):
    gpu_that_raises(torch.OutOfMemoryError("CUDA out of memory."))
    assert devices.probe_device("auto") == ("cuda", "cuda", None)


def test_a_host_without_a_gpu_gets_no_warning(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert devices.probe_device("auto") == ("cpu", "cpu", None)


@pytest.mark.parametrize("name", ["mps", "gpu", "cuda:one"])
def test_other_devices_are_refused_at_the_start(name):
    with pytest.raises(Refusal, match=f"{name} cannot be used"):
        devices.probe_device(name)


def test_a_numbered_gpu_becomes_the_current_one(monkeypatch):
    current = []
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    assert [devices.pick_device("cuda:1")] == current == [torch.device("cuda", 1)]


def test_passes_and_the_test_for_bfloat16_run_with_the_models_gpu_as_the_current_one(monkeypatch):
    current, asked = [0], []

    @contextmanager
    def on(device):
        current.append(device.index)
        yield
        current.pop()

    monkeypatch.setattr(Classifier, "device", torch.device("cuda", 1))
    monkeypatch.setattr(torch.cuda, "device", on)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: asked.append(current[-1]))
    monkeypatch.setattr(passes, "_speed_up", lambda *_, **__: None)
    monkeypatch.setattr(passes, "batches_sized_for", lambda *_: nullcontext())
    with passes.fast_passes(tiny(), (48, 48)):
        assert asked == [current[-1]] == [1]
    assert current == [0]
