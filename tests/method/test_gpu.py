"""These need only `conceptloop/`: `python -m pytest --confcutdir=tests/method tests/method/test_gpu.py`."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from conceptloop.check.checking import check
from conceptloop.check.splits import Splits
from conceptloop.check.verdict import judge
from conceptloop.concepts.eclad import fit_concepts
from conceptloop.concepts.extraction import extract, scan
from conceptloop.concepts.refine import point, split
from conceptloop.ratings.guidance import Guidance
from conceptloop.ratings.plan import Plan
from conceptloop.reliance.importance import relevance
from conceptloop.repair.options import Options
from conceptloop.repair.retraining import repair
from conceptloop.repair.stepper import Stepper
from conceptloop.repair.task import TrainingTask
from conceptloop.runtime import passes
from conceptloop.runtime.data import load, predict
from tests.method.tiny import FLAG_MARK, MARK, REST, parts, same, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture
def on_gpu(teacher):
    return copy.deepcopy(teacher).cuda()


def test_masks_importance_and_logits_agree_with_the_cpu(teacher, on_gpu, marked, found, monkeypatch):
    monkeypatch.setattr(passes, "has_bfloat16", lambda _: False)
    expected, _ = relevance(teacher, marked[0].with_masks(found.masks))
    fit = replace(fit_concepts(on_gpu, marked[0]), segmenter=found.segmenter.to(on_gpu.device))
    scanned = scan(on_gpu, marked[0], fit)
    assert (scanned.masks == found.masks).mean() > 0.999
    assert scanned.relevance == pytest.approx(expected, rel=0.02)
    assert np.abs(predict(on_gpu, marked[0]) - predict(teacher, marked[0])).max() < 1e-4


def test_the_whole_loop_fixes_the_mark(on_gpu, marked):
    found = extract(on_gpu, marked[0])
    guidance, student = Guidance({next(iter(found.findings)): 0.0}), copy.deepcopy(on_gpu)
    train, val, test = (d.with_masks(np.concatenate(list(found.segmenter.masks(on_gpu, d)))) for d in marked)
    repair(on_gpu, student, train, val, guidance, Options(learning_rate=1e-2))
    assert judge(check(on_gpu, student, Splits(train, val, test), guidance).evidence).verdict == "fixed"


def test_splitting_and_pointing_run(on_gpu):
    data = parts(20, marked=(1, 1))
    assert split(on_gpu, data, REST).count == 2
    masks = np.concatenate(
        list(point(on_gpu, data, {0: (data.masks[0] == MARK).astype(np.int8)}).masks(on_gpu, data))
    )
    assert masks[data.masks == MARK].mean() > 0.7


@pytest.mark.parametrize("flagged", [MARK, REST, 9], ids=["mark", "surroundings", "one class's surroundings"])
def test_a_step_never_waits_for_the_gpu(on_gpu, flagged):
    data, guidance = parts(32), Guidance({flagged: 0.0})
    data.masks[::2, :20] = 9 if flagged == 9 else data.masks[::2, :20]
    task = TrainingTask(
        on_gpu,
        data,
        data,
        flips=True,
        plan=Plan.of(data, guidance),
        swaps=True,
        guidance=guidance,
        strength=1.0,
    )
    task.begin_epoch()
    stepper = Stepper(on_gpu, list(on_gpu.parameters()), task.prepare, task.weights)
    batch = load(data, next(task.draw(1, 16, np.random.default_rng(0))), on_gpu.device)
    losses = [stepper(batch, 1e-3, penalise=True).clone() for _ in range(5)]
    assert stepper.recorded  # which a step that waits cannot be
    assert torch.stack(losses).isfinite().all()
    assert not torch.equal(losses[-1], losses[-2])


def test_a_module_that_cannot_be_recorded_still_trains(on_gpu, marked):
    student = copy.deepcopy(on_gpu)
    student.network.register_forward_hook(lambda _module, _inputs, output: output + 0 * output.sum().item())
    repair(on_gpu, student, *marked[:2], FLAG_MARK, Options(epochs=2))
    assert not same(weights(on_gpu), weights(student))


def test_a_run_moves_between_cpu_and_gpu_at_a_checkpoint(teacher, on_gpu, marked):
    options = Options(epochs=2)
    for first, second in ((teacher, on_gpu), (on_gpu, teacher)):
        saved, numbers = [], []
        repair(
            first,
            copy.deepcopy(first),
            *marked[:2],
            FLAG_MARK,
            options,
            on_epoch=lambda _, c, s=saved: s.append(c),
        )
        repair(
            second,
            copy.deepcopy(second),
            *marked[:2],
            FLAG_MARK,
            options,
            resume=saved[0],
            on_epoch=lambda e, _, n=numbers: n.append(e.number),
        )
        assert numbers == [2]
    student = copy.deepcopy(on_gpu)
    repair(on_gpu, student, *marked[:2], FLAG_MARK, replace(options, setting="head"))
    assert not same(weights(on_gpu), weights(student))
