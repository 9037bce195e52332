"""From a model and its pictures to concepts that a person can judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from conceptloop.census import Census
from conceptloop.classifier import Classifier
from conceptloop.data import Dataset, batches
from conceptloop.eclad import fit_concepts
from conceptloop.effect import measure_effect
from conceptloop.examples import choose_examples
from conceptloop.findings import Finding
from conceptloop.halos import find_halos
from conceptloop.importance import Relevance, sensitivity
from conceptloop.passes import tuned
from conceptloop.progress import Progress, silent, stage
from conceptloop.segmenter import Segmenter

SAMPLE = 1500  # the most pictures to extract from: their masks are held in memory


@dataclass(frozen=True)
class Scan:
    masks: np.ndarray  # uint8 [N, H, W]
    relevance: dict[int, float]
    logits: np.ndarray


@dataclass(frozen=True)
class Extracted:
    segmenter: Segmenter
    masks: np.ndarray
    findings: dict[int, Finding]  # by mask value, in the order to show
    logits: np.ndarray


def extract(
    model: Classifier, data: Dataset, *, count: int | None = None, seed: int = 0, progress: Progress = silent
) -> Extracted:
    segmenter = fit_concepts(model, data, count=count, seed=seed, progress=stage(progress, 0, 0.2))
    found = scan(model, data, segmenter, stage(progress, 0.2, 0.8))
    data = data.with_masks(found.masks)
    census, values = Census.of(data), list(found.relevance)
    with tuned(model, data.size):
        halos = find_halos(model, data, census, segmenter, values)
    top = max(found.relevance.values())
    findings = _findings(model, data, census, found, values, top, halos, stage(progress, 0.8, 1))
    return Extracted(segmenter, found.masks, findings, found.logits)


def describe(
    model: Classifier,
    data: Dataset,
    values: Sequence[int],
    *,
    top_relevance: float,
    progress: Progress = silent,
) -> dict[int, Finding]:
    """Findings for concepts whose masks `data` holds, on the scale of an extraction's `top_relevance`."""
    found = scan(model, data, None, stage(progress, 0, 0.8))
    top = max([top_relevance, *(found.relevance.get(value, 0.0) for value in values)])
    return _findings(model, data, Census.of(data), found, values, top, {}, stage(progress, 0.8, 1))


def scan(model: Classifier, data: Dataset, segmenter: Segmenter | None, progress: Progress = silent) -> Scan:
    """Masks, relevance and logits for one forward and one backward pass.

    Without a segmenter, the masks are those of `data`.
    """
    tally, logits = Relevance(model.device), []
    masks = torch.empty(len(data), *data.size, dtype=torch.uint8, device=model.device)
    with tuned(model, data.size, exact=True):
        for rows, batch in batches(data, model.device, progress):
            if segmenter is None:
                sensitivities, outputs = sensitivity(model, batch.pictures)
                own = batch.masks
            else:
                with segmenter.projecting(model, batch.pictures) as projections:
                    sensitivities, outputs = sensitivity(model, batch.pictures)
                own = segmenter.label(projections, data.size)
            tally.add(sensitivities, own)
            masks[rows[0] : rows[-1] + 1] = own[:, 0]
            logits.append(outputs)
    return Scan(masks.cpu().numpy(), tally.means(), torch.cat(logits).cpu().numpy())


def _findings(
    model: Classifier,
    data: Dataset,
    census: Census,
    found: Scan,
    values: Sequence[int],
    top: float,
    halos: Mapping[int, int],
    progress: Progress,
) -> dict[int, Finding]:
    findings = {}
    with tuned(model, data.size):
        for done, value in enumerate(values, 1):
            relevance = found.relevance.get(value, 0.0)
            findings[value] = Finding(
                importance=relevance / top if top else 0.0,
                relevance=relevance,
                effect=measure_effect(model, data, census, found.logits.argmax(1), value, halos.get(value)),
                share=census.by_class(census.carriers([value]), found.logits.shape[1]).tolist(),
                area=census.usual_area([value]),
                surrounds=halos.get(value),
                examples=choose_examples(data, census, value),
            )
            progress(done / len(values))
    # Between equal effects, the smaller concept does as much with less.
    return dict(sorted(findings.items(), key=lambda item: (-item[1].effect.value, item[1].area)))
