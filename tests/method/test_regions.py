import huggingface_hub
import numpy as np
import pytest
import torch

from benchmarks.things import OUTLINES, off_subject
from conceptloop.concepts.cells import Cells
from conceptloop.concepts.eclad import fit_concepts
from conceptloop.concepts.general import GeneralNetwork
from conceptloop.concepts.outlines import AROUND, exact
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.concepts.subject import learn_subject, snap_boxes
from conceptloop.errors import Refusal
from conceptloop.runtime.data import Dataset
from conceptloop.synthetic import draw_part
from tests.method.test_extraction import masks_of, overlap


@pytest.fixture(scope="module")
def benches():
    """Parts on wood and on a mat, with the masks of the parts."""
    drawn = [draw_part(n, size=48, defective=n % 2 == 0, marked=False, bench=n % 2) for n in range(40)]
    data = Dataset(np.stack([part.picture for part in drawn]), np.arange(40) % 2)
    return data, np.stack([part.ring for part in drawn])


@pytest.mark.parametrize("size", [(48, 48), (50, 97), (161, 70)])
def test_cells_end_at_an_edge_wherever_it_lies(size):
    down, across = np.indices(size)
    truth = torch.from_numpy(across + 0.37 * down > 31)[None, None]
    noise = 0.02 * torch.randn(1, 3, *size, generator=torch.Generator().manual_seed(0))
    cells = Cells.of(0.3 + 0.3 * truth + noise)
    inside = (cells.mean(truth) > 0.5).float()
    assert (cells.paint(torch.stack([1 - inside, inside], 2)) == truth).float().mean() > 0.995


def test_no_region_straddles_the_part_and_its_bench(teacher, benches):
    data, ring = benches
    masks = masks_of(fit_concepts(teacher, data).segmenter, teacher, data)
    flagged = np.isin(masks, off_subject(masks, ring))
    assert masks.all()
    assert flagged[~ring].mean() > 0.9 and flagged[ring].mean() < 0.1


@pytest.mark.parametrize("kind", OUTLINES)
def test_four_outlines_of_any_kind_snap_to_the_part(teacher, benches, kind):
    data, ring = benches
    outlines = {row: OUTLINES[kind](ring[row]) for row in range(4)}
    rest = Segmenter.from_bytes(learn_subject(teacher, data, outlines, outside=True).to_bytes())
    assert overlap(masks_of(rest, teacher, data) == 0, ring) > 0.85


def test_a_box_in_which_nothing_is_found_stays_whole():
    outline, found = np.zeros((20, 20), np.int8), np.zeros((20, 20), bool)
    outline[:8, :8] = outline[12:, 12:] = AROUND
    found[4:10, :8] = True
    snapped = snap_boxes(outline, found)
    assert snapped[4:8, :8].all() and snapped[12:, 12:].all() and snapped.sum() == 32 + 64


def test_the_general_network_is_not_fetched_unasked_and_a_wrong_folder_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: pytest.fail("downloaded"))
    pictures = torch.zeros(1, 3, 32, 32)
    with pytest.raises(Refusal, match="Allow its download"):
        GeneralNetwork().read(pictures)
    with pytest.raises(Refusal, match=r"has no model\.safetensors"):
        GeneralNetwork(tmp_path, download=True).read(pictures)
    (tmp_path / "model.safetensors").write_bytes(b"something else")
    with pytest.raises(Refusal, match="does not hold the weights"):
        GeneralNetwork(tmp_path).read(pictures)


def test_the_general_network_passes_over_each_picture_once(teacher, benches, monkeypatch):
    data, ring, general = benches[0].take(np.arange(6)), benches[1][:6], GeneralNetwork()
    try:
        general.weights()
    except Refusal:
        pytest.skip("needs the general-purpose network in the Hugging Face cache")
    subject = learn_subject(teacher, data, {row: exact(ring[row]) for row in range(2)}, general=general)
    masks = masks_of(subject, teacher, data)
    assert overlap(masks == 1, ring) > 0.9
    monkeypatch.setattr(general, "_pass", lambda _: pytest.fail("a second pass"))
    assert np.array_equal(masks_of(Segmenter.from_bytes(subject.to_bytes(), general), teacher, data), masks)
