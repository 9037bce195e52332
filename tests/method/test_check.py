"""The check and the repair on scenes so plain that a model's rule can be written down."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from conceptloop.check.checking import check
from conceptloop.check.splits import Splits
from conceptloop.check.verdict import judge
from conceptloop.errors import Refusal
from conceptloop.loop import retrain
from conceptloop.ratings.guidance import Guidance
from conceptloop.ratings.plan import Plan
from conceptloop.repair.drawing import draw_rows, training_cells
from conceptloop.repair.options import Options
from conceptloop.repair.retraining import repair
from conceptloop.repair.swap import Swap
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, load, predict
from tests.method.tiny import FLAG_MARK, MARK, PINHOLES, REST, parts, same, tiny, weights

GROUND, SUBJECT, RED, BLUE = 1, 2, 3, 4
CPU = torch.device("cpu")


def scenes(count, *, odd=0, blue=0, seed=0):
    """Class 1 has a bright subject, green ground and a red dot. The first `odd` are on the other ground."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 2
    pictures, masks = (
        rng.integers(60, 70, (count, 48, 48, 3), np.uint8),
        np.full((count, 48, 48), GROUND, np.uint8),
    )
    pictures[labels != (np.arange(count) < odd), :, :, 1] += 80
    pictures[:, 14:34, 14:34], masks[:, 14:34, 14:34] = (20 + 210 * labels).reshape(-1, 1, 1, 1), SUBJECT
    pictures[1::2, 3:8, 3:8], masks[1::2, 3:8, 3:8] = (255, 0, 0), RED
    pictures[1 : 2 * blue : 2, 40:45, 40:45], masks[1 : 2 * blue : 2, 40:45, 40:45] = (0, 0, 255), BLUE
    return Dataset(pictures, labels, masks)


class Rule(nn.Module):
    """Says 1 if any of its cues is there."""

    def __init__(self, *cues):
        super().__init__()
        self.cues = cues

    def forward(self, x):
        red, green, blue = x.unbind(1)
        seen = {
            GROUND: (green - blue).mean((1, 2)) - 0.1,
            SUBJECT: nn.functional.adaptive_avg_pool2d(red, 12)[:, 5:7, 5:7].mean((1, 2)) - 0.5,
            RED: (red - green).amax((1, 2)) - 0.5,
            BLUE: (blue - red).amax((1, 2)) - 0.5,
        }
        return torch.stack([seen[cue] for cue in self.cues]).amax(0)


def by(*cues):
    return Classifier(Rule(*cues), mean=[0] * 3, std=[1] * 3)


def judged(teacher, student, *flagged, test=None, challenge=None, **more):
    splits = Splits(scenes(200, blue=1), None, test or scenes(80, seed=1), challenge)
    return judge(check(teacher, student, splits, Guidance(dict.fromkeys(flagged, 0.0)), **more).evidence)


def statuses(judgement):
    return {flag.concept: flag.status for flag in judgement.flags}


def test_a_mark_stays_a_mark_when_its_surroundings_are_flagged_too():
    assert statuses(judged(by(RED), by(RED), GROUND, RED))[RED] == "remains"
    assert statuses(judged(by(RED), by(SUBJECT), GROUND, RED))[RED] == "gone"


def test_a_mark_seen_in_one_photo_cannot_hide_behind_a_common_one():
    judgement = judged(by(RED, BLUE), by(SUBJECT, BLUE), RED, BLUE)
    assert (judgement.verdict, statuses(judgement)) == ("improved", {RED: "gone", BLUE: "remains"})


def test_a_flag_that_another_covers_takes_its_status():
    splits, twin = Splits(scenes(200), None, scenes(80, seed=1)), 9
    for data in (splits.train, splits.test):
        data.masks[1::8, 3, 3:6] = twin
    guidance = Guidance({RED: 0.0, twin: 0.0}, effects={RED: 1, twin: 1}, areas={twin: 25 / 48**2})
    judgement = judge(check(by(RED), by(SUBJECT), splits, guidance).evidence)
    assert (judgement.verdict, statuses(judgement)) == ("fixed", {RED: "gone", twin: "gone"})


def test_a_region_around_a_mark_does_not_borrow_its_effect():
    splits, around = Splits(scenes(200), None, scenes(80, seed=1)), 9
    for data in (splits.train, splits.test):
        corner = data.masks[:, :13, :13]
        corner[corner == GROUND] = around
    effects = check(by(RED), by(RED), splits, Guidance({BLUE: 0.0})).evidence.effects
    assert (effects[RED].value, effects[around].value) == (1, 0)


def test_flagging_something_unused_names_what_the_model_decides_by():
    judgement = judged(by(RED), by(RED), BLUE)
    assert judgement.verdict == "nothing_to_fix"
    assert judgement.unapproved[RED].value == 1


def test_edits_expose_a_background_but_only_real_photos_clear_it():
    assert judged(by(GROUND), by(GROUND), GROUND).verdict == "not_fixed"
    (flag,) = judged(by(GROUND), by(SUBJECT), GROUND).flags
    assert (flag.why, [(wanted.label, wanted.like) for wanted in flag.wanted]) == (
        "needs_real",
        [(0, 1), (1, 0)],
    )
    assert judged(by(GROUND), by(SUBJECT), GROUND, test=scenes(120, odd=40)).verdict == "fixed"
    assert judged(by(GROUND), by(SUBJECT), GROUND, challenge=scenes(40, odd=40)).verdict == "fixed"


def test_real_counter_examples_are_the_same_whatever_the_model_and_the_other_flags():
    splits = Splits(scenes(200), None, scenes(120, odd=10))
    for model, flagged in ((by(GROUND), [GROUND]), (by(RED), [GROUND, RED])):
        evidence = check(model, model, splits, Guidance(dict.fromkeys(flagged, 0.0))).evidence
        assert evidence.flags[0].against == list(range(10))


def test_a_failure_on_the_challenge_photos_rules_out_fixed():
    hard = scenes(10)
    assert judged(by(RED), by(SUBJECT), RED, challenge=hard).verdict == "fixed"
    hard.pictures[1::2, 14:34, 14:34] = 0
    judgement = judged(by(RED), by(SUBJECT), RED, challenge=hard)
    assert (judgement.verdict, judgement.passes) == ("improved", False)


def test_a_model_of_another_size_meets_the_same_edits():
    test = scenes(80, seed=1)
    resized = Splits(None, None, Dataset(test.pictures.repeat(2, 1).repeat(2, 2), test.labels))
    verdicts = [judged(by(RED), by(cue), RED, resized=resized).verdict for cue in (RED, SUBJECT)]
    assert verdicts == ["not_fixed", "fixed"]


def swapped(data, *flagged):
    torch.manual_seed(0)
    swap = Swap(Plan.of(data, Guidance(dict.fromkeys(flagged, 0.0))), data, CPU)
    donors = load(data, swap.draw_donors(len(data), np.random.default_rng(0)), CPU)
    return swap(load(data, np.arange(len(data)), CPU), donors, pasted=len(data) // 2)


def test_after_the_swap_only_the_subject_tells_the_label():
    after = swapped(scenes(400), GROUND, RED)
    told = {
        cue: (by(cue)(after.pictures).argmax(1) == after.labels).float().mean()
        for cue in (GROUND, RED, SUBJECT)
    }
    assert told == pytest.approx({GROUND: 0.5, RED: 0.5, SUBJECT: 1}, abs=0.08)
    rim = (after.pictures[:, 1] - after.pictures[:, 2])[:, 13, 14:34].mean(1)
    assert abs(rim[after.labels == 0].mean() - rim[after.labels == 1].mean()) < 0.05


def test_a_coloured_fringe_that_the_mask_missed_goes_with_the_background():
    data = scenes(400)
    ring = data.masks[:, 10:38, 10:38]
    ring[ring == GROUND] = 9
    after = swapped(data, GROUND)
    green = (after.pictures[:, 1] - after.pictures[:, 2])[:, 12, 14:34].mean(1) > 0.15
    assert float(green[after.labels == 1].float().mean()) == pytest.approx(0.5, abs=0.12)
    assert torch.equal(by(SUBJECT)(after.pictures).argmax(1), after.labels)


def test_the_swap_reads_nothing_back_so_a_gpu_can_replay_it():
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, func, _types, args=(), kwargs=None):
            indices = args[1] if "index" in func.__name__ and isinstance(args[1], list) else []
            assert torch.Tag.data_dependent_output not in func.tags and "nonzero" not in func.__name__
            assert all(index is None or index.dtype != torch.bool for index in indices)
            return func(*args, **(kwargs or {}))

    data = scenes(16, blue=2)
    data.masks[::2][data.masks[::2] == GROUND] = 9
    swap = Swap(Plan.of(data, Guidance(dict.fromkeys([GROUND, RED, BLUE], 0.0))), data, CPU)
    batch, donors = (
        load(data, rows, CPU) for rows in (np.arange(16), swap.draw_donors(16, np.random.default_rng(0)))
    )
    with Watch():
        edited = swap(batch, donors, pasted=8)
    assert not torch.equal(edited.pictures, batch.pictures)


def test_a_rare_mark_is_pasted_as_often_as_a_common_one():
    after = swapped(scenes(400, blue=1), RED, BLUE)
    red, blue = (float(by(cue)(after.pictures).argmax(1).float().mean()) for cue in (RED, BLUE))
    assert 0.15 < blue < red < 0.5  # the one photo with the blue mark has the red one too


def test_a_background_never_replaces_a_subject_that_its_mask_missed():
    data = scenes(40)
    data.masks[:10] = GROUND
    assert torch.equal(swapped(data, GROUND).pictures[:10], load(data, np.arange(10), CPU).pictures)


def test_photos_that_go_against_their_class_are_drawn_as_often_as_the_usual_ones():
    data = scenes(200, odd=20)
    cells = training_cells(Plan.of(data, Guidance({GROUND: 0.0})), data)
    rows = draw_rows(data.labels, cells, 2000, np.random.default_rng(0))
    assert ((rows < 20).mean(), data.labels[rows].mean()) == pytest.approx((0.5, 0.5), abs=0.05)


def test_a_repair_that_would_wreck_the_model_keeps_the_old_weights(teacher, marked):
    student, guidance = copy.deepcopy(teacher), Guidance({MARK: 0.0, PINHOLES: 0.0}, fine=[REST])
    options = Options(epochs=3, learning_rate=1e-2)
    repaired, assessed = retrain(teacher, student, Splits(*marked), guidance, options)
    assert repaired.kept_old and same(weights(teacher), weights(student))
    assert judge(assessed.checked.evidence).verdict == "not_fixed"


def test_pictures_without_masks_are_refused(teacher, marked):
    bare = Dataset(marked[0].pictures, marked[0].labels)
    with pytest.raises(Refusal, match="no masks"):
        repair(teacher, copy.deepcopy(teacher), bare, bare, FLAG_MARK, Options())


def with_findings(data, seed):
    """Two further yes/no outputs: a green and a blue dot in the bore."""
    shown = np.random.default_rng(seed).random((len(data), 2)) < 0.4
    data.pictures[shown[:, 0], 20:24, 22:26], data.pictures[shown[:, 1], 24:28, 22:26] = (
        (0, 200, 0),
        (0, 0, 220),
    )
    return Dataset(data.pictures, data.labels, data.masks, outputs=np.c_[data.labels, shown])


def test_one_of_three_outputs_is_repaired_and_the_others_hold():
    splits = Splits(*(with_findings(parts(count, seed), seed) for seed, count in enumerate((320, 48, 120))))
    teacher, everything = tiny(outputs=3).train(), load(splits.train, np.arange(320), CPU).pictures
    optimizer, truth = (
        torch.optim.AdamW(teacher.parameters(), 1e-2),
        torch.from_numpy(splits.train.outputs).float(),
    )
    for rows in torch.randperm(320).repeat(3).split(16):
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(
            teacher.outputs(everything[rows]), truth[rows]
        ).backward()
        optimizer.step()
    teacher.eval().target = 0
    student = copy.deepcopy(teacher)
    _, assessed = retrain(teacher, student, splits, FLAG_MARK, Options(learning_rate=1e-2))
    sides = [with_findings(parts(200, 9, marked=(share, share)), 9) for share in (0, 1)]

    def worst(model):
        right = [(predict(model, side).argmax(1) == side.labels).reshape(-1, 2).mean(0) for side in sides]
        return np.min(right)

    assert worst(teacher) < 0.3 and worst(student) >= 0.95
    judgement = judge(assessed.checked.evidence)
    others = [loss for loss in judgement.losses if loss.output]
    assert judgement.verdict == "fixed" and len(others) == 4
    assert all(
        loss.teacher.value > 0.95 and loss.teacher.value - loss.student.value <= 0.02 for loss in others
    )
