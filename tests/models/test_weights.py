import argparse
import collections
import copy
import dataclasses
import pathlib
import sys
import types

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from onnx import helper

from conceptloop.errors import Refusal
from conceptloop.models.networks import load_network
from conceptloop.models.weights import read_checkpoint, spellings, to_safetensors
from tests.support.projects import TINY
from tests.support.user import tiny

BATCH = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
RESAVE = r"torch\.save\(model\.state_dict\(\)"


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    network = tiny.build()
    network(BATCH)  # so that batch norm's statistics are not the defaults
    return network.eval()


def loaded(path):
    return load_network(TINY, read_checkpoint(path).tensors, size=(32, 32), classes=2).network


def prefixed(state, prefix):
    return {prefix + key: value for key, value in state.items()}


@dataclasses.dataclass
class Settings:
    seeds: set
    recent: collections.deque


SAVED = {
    "plain": lambda state: state,
    **{
        key: lambda state, key=key: {key: state, "epoch": 3}
        for key in ("state_dict", "model", "model_state_dict")
    },
    "under a name of its own": lambda state: {
        "my_net": state,
        "optimizer": {"state": {}, "param_groups": [{"lr": 1}]},
    },
    "beside an average": lambda state: {
        "model": state,
        "model_ema": {key: value * 0 for key, value in state.items()},
    },
    **{
        prefix: lambda state, prefix=prefix: prefixed(state, prefix)
        for prefix in ("module.", "model.", "_orig_mod.", "model._orig_mod.module.", "module.net.")
    },
    "with arguments": lambda state: {
        "state_dict": state,
        "args": argparse.Namespace(lr=0.1, data=pathlib.Path("d")),
    },
    "with numpy values": lambda state: {
        "state_dict": state,
        "best": np.float64(0.9),
        "losses": np.arange(3.0),
    },
    "with a history and an optimiser": lambda state: {
        "state_dict": state,
        "history": collections.defaultdict(list, loss=[0.3]),
        "counts": collections.Counter({np.int64(1): 2}),
        "optimizer": torch.optim.Adam(tiny.build().parameters()),
        "settings": Settings({1}, collections.deque([2])),
    },
    "with class weights": lambda state: state | {"class_weights": torch.ones(2)},
    "as an averaged model": lambda state: prefixed(state, "module.") | {"n_averaged": torch.tensor(7)},
    "in a wrapper with a buffer": lambda state: prefixed(state, "net.") | {"pos_weight": torch.ones(1)},
    "with the loss": lambda state: {"model_state_dict": state, "loss": torch.nn.CrossEntropyLoss()},
    "without step counters": lambda state: {
        key: value for key, value in state.items() if "tracked" not in key
    },
}


@pytest.mark.parametrize("form", SAVED)
def test_a_checkpoint_gives_the_users_logits_and_is_exported_under_plain_keys(network, tmp_path, form):
    torch.save(SAVED[form](network.state_dict()), tmp_path / "w.pth")
    found = loaded(tmp_path / "w.pth")
    assert torch.equal(found(BATCH), network(BATCH))
    assert safetensors.torch.load(to_safetensors(found)).keys() == network.state_dict().keys()


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [1, 3, 4, 5])
def test_any_pickle_protocol_is_read(network, tmp_path, protocol, zipped):
    saved = SAVED["with a history and an optimiser"](network.state_dict()) | {"best": np.float32(1)}
    torch.save(saved, tmp_path / "w", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert torch.equal(loaded(tmp_path / "w")(BATCH), network(BATCH))


def test_views_and_parameters_are_read_as_torch_reads_them(tmp_path):
    whole = torch.arange(24.0).view(2, 3, 4)
    saved = {"turned": whole.permute(2, 0, 1), "part": whole[1, 1:], "learnt": torch.nn.Parameter(whole[0])}
    torch.save(saved | {"none": torch.ones(0), "count": torch.tensor(3), "on": whole > 3}, tmp_path / "w")
    ours, torchs = read_checkpoint(tmp_path / "w").tensors, torch.load(tmp_path / "w")
    assert ours.keys() == torchs.keys() and all(torch.equal(ours[key], torchs[key]) for key in ours)


def test_a_lightning_checkpoint_loads_without_lightning(network, tmp_path, monkeypatch):
    module = types.ModuleType("lightning_fabric.utilities.data")
    module.AttributeDict = type("AttributeDict", (dict,), {"__module__": module.__name__})
    state = prefixed(network.state_dict(), "model.") | {"criterion.weight": torch.ones(2)}
    with monkeypatch.context() as patch:
        for name in ("lightning_fabric", module.__name__):
            patch.setitem(sys.modules, name, module)
        torch.save(
            {"state_dict": state, "hyper_parameters": module.AttributeDict(lr=0.1, wd=0)}, tmp_path / "w.ckpt"
        )
    assert torch.equal(loaded(tmp_path / "w.ckpt")(BATCH), network(BATCH))


def test_safetensors_and_the_format_of_old_torch_are_told_by_content(network, tmp_path):
    safetensors.torch.save_file(network.state_dict(), tmp_path / "one.pt")
    old = {"state_dict": network.state_dict(), "args": argparse.Namespace()}
    torch.save(old, tmp_path / "other", _use_new_zipfile_serialization=False)
    assert all(torch.equal(loaded(path)(BATCH), network(BATCH)) for path in tmp_path.iterdir())


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16])
def test_half_precision_is_loaded_exactly(network, tmp_path, precision):
    half = copy.deepcopy(network).to(precision)
    torch.save(half.state_dict(), tmp_path / "w.pt")
    assert torch.equal(loaded(tmp_path / "w.pt")(BATCH), half.float()(BATCH))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda state: {key: value for key, value in state.items() if key != "5.bias"},
            "lacks 1 tensor, such as 5.bias",
        ),
        (lambda state: state | {"6.weight": torch.ones(1)}, "1 tensor too many, such as 6.weight"),
        (lambda state: state | {"5.bias": torch.ones(3)}, r"5.bias has the shape \[3\], not \[2\]"),
        (lambda state: state | {"5.bias": torch.full((2,), torch.nan)}, "NaN, in “5.bias”"),
        (lambda state: {"epoch": 3}, "holds no weights"),
    ],
)
def test_there_is_never_a_partial_load(network, tmp_path, change, message):
    torch.save(change(dict(network.state_dict())), tmp_path / "w.pt")
    with pytest.raises(Refusal, match=message):
        loaded(tmp_path / "w.pt")


def _onnx(network, path):
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "net", [], [])
    path.write_bytes(helper.make_model(graph).SerializeToString())


PROGRAMS = {
    "whole pickled model": lambda network, path: torch.save(network, path),
    "TorchScript": lambda network, path: torch.jit.trace(network[5], torch.ones(1, 32)).save(path),
    r"\.pt2": lambda network, path: torch.export.save(
        torch.export.export(network[5], (torch.ones(1, 32),)), path
    ),
    "ONNX": _onnx,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_program_is_refused_with_the_line_that_saves_its_weights(network, tmp_path, kind):
    PROGRAMS[kind](network, tmp_path / "model.pt2")
    with pytest.raises(Refusal, match=f"{kind}.*{RESAVE}"):
        read_checkpoint(tmp_path / "model.pt2")


@pytest.mark.parametrize("function", [pathlib.Path.touch, np.savetxt], ids=["pathlib", "numpy"])
def test_nothing_in_a_checkpoint_is_called(network, tmp_path, function):
    class Call:
        def __reduce__(self):
            return function, (tmp_path / "called", *[[1]] * (function is np.savetxt))

    torch.save({"state_dict": network.state_dict(), "extra": Call()}, tmp_path / "w.pt")
    assert read_checkpoint(tmp_path / "w.pt").tensors.keys() == network.state_dict().keys()
    assert not (tmp_path / "called").exists()


@pytest.mark.parametrize("save", [torch.save, safetensors.torch.save_file])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_file_that_is_cut_short_is_refused(network, tmp_path, save, share):
    save(network.state_dict(), tmp_path / "w")
    whole = (tmp_path / "w").read_bytes()
    (tmp_path / "w").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(Refusal, match="damaged"):
        read_checkpoint(tmp_path / "w")


def test_a_checkpoint_may_name_its_classes(network, tmp_path):
    torch.save({"model": network.state_dict(), "class_to_idx": {"bad": 1, "good": 0}}, tmp_path / "w.pt")
    assert read_checkpoint(tmp_path / "w.pt").classes == ["good", "bad"]


def test_torchvisions_own_densenet_file_has_its_old_keys_respelt():
    with torch.device("meta"):
        keys = torchvision.models.DenseNet(block_config=(1, 1)).state_dict()
    old = {
        key.replace("r1.norm1", "r1.norm.1").replace("r1.conv2", "r1.conv.2"): value
        for key, value in keys.items()
    }
    assert old.keys() != keys.keys() == [*spellings(old)][-1].keys()
