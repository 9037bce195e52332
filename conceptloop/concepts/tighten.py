"""Tightening: the mask of a small object is drawn in to the object's edges.

A cluster follows what the network sees, which reaches past an object. The object itself is what differs
from a fill of the cluster. A linear detector learns that from a few pictures and joins the segmenter as
one more score, so masks still cost one pass. What it leaves of the cluster is the object's halo.
"""

import torch
from torch import Tensor

from conceptloop.concepts.descriptors import Descriptors, draw_points
from conceptloop.concepts.detector import separate
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.reliance import edits
from conceptloop.reliance.census import SMALL

_POINTS = 160  # per picture, of each kind
_PEAK = 0.97  # the quantile of a cluster's contrasts that stands for its object
_EDGE = 0.4  # of the peak: where the object ends
_LOOSE = 0.6  # a cluster with more object than this is tight already
_EXACT = 0.04  # of a cluster: so few stray pixels do not count
_AGREEMENT = 0.8  # the least overlap of the detector with what stands out; less means a part of a thing


def tighten(
    pictures: Tensor,
    maps: dict[int, Tensor],
    cluster: Tensor,
    descriptors: Descriptors,
    generator: torch.Generator,
) -> Segmenter | None:
    """A detector for the object in `cluster`, if there is one that the cluster fits loosely."""
    thing = _standing_out(pictures, cluster)
    loose = 0 < thing.sum() <= _LOOSE * cluster.sum()
    return _learn(thing, maps, cluster, descriptors, generator) if loose else None


def trim(
    pictures: Tensor,
    maps: dict[int, Tensor],
    cluster: Tensor,
    descriptors: Descriptors,
    generator: torch.Generator,
) -> Segmenter | None:
    """A detector for the object in `cluster`, if all else in it is the object's blurred edge."""
    thing = _standing_out(pictures, cluster)
    spare, beyond = (cluster & ~thing).sum(), (cluster & ~edits.grow(thing, 1)).sum()
    rimmed = spare > _EXACT * cluster.sum() >= beyond
    return _learn(thing, maps, cluster, descriptors, generator) if rimmed else None


def _standing_out(pictures: Tensor, cluster: Tensor) -> Tensor:
    size, shown = (pictures.shape[2], pictures.shape[3]), cluster.flatten(1).any(1)
    if not shown.any() or cluster[shown].float().mean() > SMALL:
        return torch.zeros_like(cluster)
    contrasts = edits.contrast(pictures, edits.grow(cluster, 2 * edits.rim(size))) * cluster
    peaks = torch.where(cluster, contrasts, torch.nan).flatten(1).nanquantile(_PEAK, 1).view(-1, 1, 1, 1)
    return contrasts > _EDGE * peaks


def _learn(
    thing: Tensor,
    maps: dict[int, Tensor],
    cluster: Tensor,
    descriptors: Descriptors,
    generator: torch.Generator,
) -> Segmenter | None:
    def draw(where: Tensor) -> Tensor:
        having = where.flatten(1).any(1).repeat_interleave(_POINTS)
        return descriptors.scaled(draw_points(maps, where, _POINTS, generator))[having]

    outside = torch.cat([draw(edits.grow(thing, 1) & ~thing), draw(cluster & ~thing)])
    detector = descriptors.detector(*separate(draw(thing), outside, caution=0.7))
    found = (detector.label_maps(maps, (thing.shape[2], thing.shape[3])) > 0) & cluster
    return detector if (found & thing).sum() >= _AGREEMENT * (found | thing).sum() else None
