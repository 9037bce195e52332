"""From a model and its pictures to concepts that a person can judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from conceptloop.concepts.conditions import find_conditions
from conceptloop.concepts.eclad import Fit, fit_concepts
from conceptloop.concepts.effect import measure_effect
from conceptloop.concepts.examples import choose_examples
from conceptloop.concepts.findings import Finding
from conceptloop.concepts.general import GeneralNetwork
from conceptloop.concepts.halos import find_halos
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.progress import Progress, silent, stage
from conceptloop.reliance.census import Census
from conceptloop.reliance.importance import Relevance, relevance
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, batches, chunks
from conceptloop.runtime.passes import batch_size, fast_passes

SAMPLE = 1500  # the most pictures to extract from: their masks are held in memory


@dataclass(frozen=True)
class Scan:
    masks: np.ndarray  # uint8 [N, H, W]
    relevance: dict[int, float]  # over the fit's sample
    logits: np.ndarray


@dataclass(frozen=True)
class Extracted:
    segmenter: Segmenter
    masks: np.ndarray
    findings: dict[int, Finding]  # by concept id, in the order to show


def extract(
    model: Classifier,
    data: Dataset,
    *,
    val: Dataset | None = None,
    count: int | None = None,
    general: GeneralNetwork | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Extracted:
    """Marks, regions and conditions in one list. `general` outlines the regions in the model's place."""
    fit = fit_concepts(model, data, count=count, general=general, seed=seed, progress=stage(progress, 0, 0.4))
    found = scan(model, data, fit, stage(progress, 0.4, 0.8))
    data = data.with_masks(found.masks)
    census = Census.of(data)
    concepts = np.flatnonzero(census.areas.any(0)).tolist()
    with fast_passes(model, data.size):
        halos = find_halos(model, data, census, fit.segmenter, concepts)
    top = max(found.relevance.values())
    findings = _findings(
        model, data, census, found.relevance, found.logits, concepts, top, halos, stage(progress, 0.8, 1)
    )
    findings = {concept: replace(finding, mark=concept in fit.marks) for concept, finding in findings.items()}
    findings |= find_conditions(model, data, found.logits, val)
    return Extracted(fit.segmenter, found.masks, _in_order(findings))


def describe(
    model: Classifier,
    data: Dataset,
    concepts: Sequence[int],
    *,
    top_relevance: float,
    progress: Progress = silent,
) -> dict[int, Finding]:
    """Findings for concepts whose masks `data` holds, on the scale of an extraction's `top_relevance`."""
    means, logits = relevance(model, data, stage(progress, 0, 0.7))
    top = max([top_relevance, *(means.get(concept, 0.0) for concept in concepts)])
    return _findings(model, data, Census.of(data), means, logits, concepts, top, {}, stage(progress, 0.7, 1))


def scan(model: Classifier, data: Dataset, fit: Fit, progress: Progress = silent) -> Scan:
    """Masks, relevance and logits for one forward pass over the `data` that was fitted."""
    tally, logits = Relevance(model.device), []
    masks = torch.empty(len(data), 1, *data.size, dtype=torch.uint8, device=model.device)
    with fast_passes(model, data.size, exact=True), torch.no_grad():
        for rows, batch in batches(data, model.device, progress):
            masks[rows[0] : rows[-1] + 1], outputs = fit.segmenter.segment_and_predict(model, batch.pictures)
            logits.append(outputs)
    for part in chunks(len(fit.rows), batch_size(model.device, data.size)):
        tally.add(fit.sensitivities[part].float(), masks[fit.rows[part]])
    return Scan(masks[:, 0].cpu().numpy(), tally.means(), torch.cat(logits).cpu().numpy())


def _findings(
    model: Classifier,
    data: Dataset,
    census: Census,
    means: Mapping[int, float],
    logits: np.ndarray,
    concepts: Sequence[int],
    top: float,
    halos: Mapping[int, int],
    progress: Progress,
) -> dict[int, Finding]:
    findings = {}
    with fast_passes(model, data.size):
        for done, concept in enumerate(concepts, 1):
            mean = means.get(concept, 0.0)
            findings[concept] = Finding(
                importance=mean / top if top else 0.0,
                relevance=mean,
                effect=measure_effect(model, data, census, logits.argmax(1), concept, halos.get(concept)),
                share=census.by_class(census.carriers([concept]), logits.shape[1]).tolist(),
                area=census.usual_area([concept]),
                surrounds=halos.get(concept),
                examples=choose_examples(data, census, concept),
            )
            progress(done / len(concepts))
    return _in_order(findings)


def _in_order(findings: Mapping[int, Finding]) -> dict[int, Finding]:
    return dict(sorted(findings.items(), key=lambda item: item[1].rank))
