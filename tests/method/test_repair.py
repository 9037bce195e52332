import copy
import math

import numpy as np
import pytest
import torch

from conceptloop.check.checking import check
from conceptloop.check.splits import Splits
from conceptloop.check.verdict import judge
from conceptloop.errors import Refusal
from conceptloop.ratings.guidance import Guidance
from conceptloop.reliance.importance import importance
from conceptloop.repair.options import Options
from conceptloop.repair.retraining import repair
from conceptloop.repair.task import TrainingTask
from conceptloop.runtime import memory, passes
from conceptloop.runtime.data import Dataset, predict
from tests.method.tiny import FLAG_MARK, MARK, PINHOLES, REST, parts, same, tiny, weights


def worst_group(model):
    """On parts drawn with and without the mark: none of the product's edits is involved."""
    sides = [parts(120, seed=9, marked=(share, share)) for share in (0, 1)]
    right = [(predict(model, side).argmax(1) == side.labels, side.labels) for side in sides]
    return min(hits[labels == label].mean() for hits, labels in right for label in (0, 1))


def verdict(teacher, student, marked, guidance=FLAG_MARK):
    return judge(check(teacher, student, Splits(*marked), guidance).evidence)


def repaired(teacher, options, guidance=FLAG_MARK, student=None, **more):
    student = student or copy.deepcopy(teacher)
    repair(teacher, student, parts(64), parts(16, seed=1), guidance, options, **more)
    return student


def test_the_default_repair_removes_the_shortcut_and_the_check_passes_it(teacher, student, marked):
    assert worst_group(teacher) < 0.2
    assert worst_group(student) > 0.9
    assert verdict(teacher, student, marked).verdict == "fixed"
    assert importance(student, marked[2])[MARK] < importance(teacher, marked[2])[MARK] / 2


def test_the_check_fails_a_model_that_still_uses_the_mark(teacher, marked):
    checked = check(teacher, teacher, Splits(*marked), FLAG_MARK)
    judgement = judge(checked.evidence)
    assert judgement.verdict == "not_fixed"
    assert judgement.flags[0].before.value > 0.9
    assert checked.pairs[0].student != marked[2].labels[checked.pairs[0].row]


def test_the_check_sees_through_masks_that_miss_a_part():
    class Corner(torch.nn.Module):
        """Decides by a dot beside the flagged square, out of reach of the ordinary edits."""

        def forward(self, x):
            return x[:, 0, 23, 14] * 5

    pictures, masks, labels = (
        np.zeros((60, 48, 48, 3), np.uint8),
        np.zeros((60, 48, 48), np.uint8),
        np.arange(60) % 2,
    )
    pictures[1::2, 10:20, 10:20], masks[1::2, 10:20, 10:20], pictures[1::2, 23, 14] = 255, MARK, 255
    model, data = tiny(), Dataset(pictures, labels, masks)
    model.network = Corner()
    judgement = verdict(model, model, (data, None, data))
    assert judgement.worst_group == 1
    assert (judgement.verdict, judgement.flags[0].why) == ("not_fixed", "leftover")


@pytest.mark.parametrize("setting", ["all", "head", "new"])
def test_core_lowers_the_marks_importance_in_every_setting(teacher, marked, setting):
    def importance_after(strength):
        options = Options(method="core", setting=setting, epochs=4, learning_rate=1e-2, strength=strength)
        return importance(
            repaired(teacher, options, student=tiny() if setting == "new" else None), marked[2]
        )[MARK]

    assert importance_after(30.0) < 0.7 * importance_after(0.0)


def test_the_head_setting_changes_only_the_head(teacher):
    before, after = weights(teacher), weights(repaired(teacher, Options(setting="head")))
    assert {name for name in before if not torch.equal(before[name], after[name])} == {
        "network.5.weight",
        "network.5.bias",
    }


@pytest.mark.parametrize("setting", ["all", "head"])
def test_one_channel_and_one_logit_go_through_repair_and_check(marked, setting):
    teacher = tiny(outputs=1, channels=1)
    student = repaired(teacher, Options(setting=setting, epochs=1))
    assert not same(weights(teacher), weights(student))
    assert math.isfinite(verdict(teacher, student, marked).worst_group)


def test_a_rating_in_between_is_penalised_only_while_importance_exceeds_it(teacher, marked):
    now = importance(teacher, marked[0])
    assert now[REST] > 0.5 > now[PINHOLES]
    guidance = Guidance({MARK: 0.25, PINHOLES: 0.5, REST: 0.5})
    task = TrainingTask(copy.deepcopy(teacher), *marked[:2], flips=False, guidance=guidance, strength=2.0)
    task.begin_epoch()
    assert task.weights[[MARK, PINHOLES, REST]].tolist() == [2, 0, 2]


def test_a_resumed_run_ends_on_the_weights_of_an_unbroken_one(teacher):
    checkpoints, options, before = [], Options(epochs=3), weights(teacher)
    unbroken = repaired(teacher, options, on_epoch=lambda _, saved: checkpoints.append(saved))
    numbers = []
    resumed = repaired(
        teacher, options, resume=checkpoints[0], on_epoch=lambda epoch, _: numbers.append(epoch.number)
    )
    assert numbers == [2, 3]
    assert same(weights(unbroken), weights(resumed))
    assert not same(weights(unbroken), weights(repaired(teacher, Options(epochs=3, seed=1))))
    assert same(before, weights(teacher))


def test_a_repair_with_nothing_more_to_gain_stops_early(student, marked):
    epochs = []
    repair(
        student,
        copy.deepcopy(student),
        *marked[:2],
        FLAG_MARK,
        Options(),
        on_epoch=lambda e, _: epochs.append(e),
    )
    assert epochs[-1].number == epochs[-1].planned < epochs[0].planned


def test_running_out_of_memory_halves_the_batch(teacher):
    sizes, student = set(), copy.deepcopy(teacher)

    def small_device(module, inputs):
        if module.training and len(inputs[0]) > 4:
            raise torch.OutOfMemoryError
        sizes.add(len(inputs[0]) if module.training else 4)

    student.network.register_forward_pre_hook(small_device)
    repaired(teacher, Options(epochs=1), student=student)
    assert sizes == {4}
    assert not same(weights(teacher), weights(student))


@pytest.mark.parametrize(("pictures", "sizes"), [(100, {16}), (24, {16, 8}), (17, {16, 4}), (1, {8, 4})])
def test_a_step_on_the_cpu_is_split_to_fit_its_memory(teacher, monkeypatch, pictures, sizes):
    seen, student = set(), copy.deepcopy(teacher)
    with passes.fast_passes(student, (48, 48)):
        each = memory._HOST_ACTIVATIONS / memory.pictures_that_fit(student, (48, 48))
    maps = 2 * (8 * 48**2 + 16 * 24**2 + 32 * 12**2)  # before and after each block's norm
    assert 2 * maps < each < 6 * maps  # 2 or 4 bytes a value, and the picture
    monkeypatch.setattr(memory, "_HOST_ACTIVATIONS", pictures * each)
    student.network.register_forward_pre_hook(lambda net, given: seen.update([len(given[0])] * net.training))
    repaired(teacher, Options(epochs=1), student=student)
    assert seen == sizes


@pytest.mark.parametrize("bad_steps", [1, math.inf])
def test_a_diverged_epoch_is_tried_again_and_then_refused(teacher, bad_steps):
    student, steps = copy.deepcopy(teacher), []

    def poison(module, _inputs, output):
        steps.extend([1] * module.training)
        return output * math.nan if module.training and len(steps) <= bad_steps else output

    student.network.register_forward_hook(poison)
    if bad_steps == 1:
        assert np.isfinite(predict(repaired(teacher, Options(epochs=2), student=student), parts(4))).all()
    else:
        with pytest.raises(Refusal, match="diverged"):
            repaired(teacher, Options(epochs=2), student=student)
