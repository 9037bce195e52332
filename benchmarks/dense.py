"""ECLAD written plainly, with a descriptor for every pixel: the reference for the fast masks."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.cluster import MiniBatchKMeans
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from torch.nn import functional

from conceptloop.concepts.descriptors import Descriptors, read_maps
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, load


def descriptors(model: Classifier, layers: Sequence[str], picture: Tensor) -> np.ndarray:
    """`[H * W, channels]` for one picture: each layer's map, upsampled and stacked."""
    maps: dict[torch.nn.Module, Tensor] = {}
    modules = [model.network.get_submodule(layer) for layer in layers]
    hooks = [m.register_forward_hook(lambda own, _, out: maps.update({own: out.clone()})) for m in modules]
    with torch.no_grad():
        model(picture)
    for hook in hooks:
        hook.remove()
    upsampled = [
        functional.interpolate(maps[module], picture.shape[2:], mode="bilinear") for module in modules
    ]
    return torch.cat(upsampled, 1)[0].flatten(1).T.contiguous().cpu().numpy()


def dense_eclad(
    model: Classifier, data: Dataset, layers: Sequence[str], count: int
) -> tuple[StandardScaler, np.ndarray, np.ndarray, np.ndarray]:
    """Three passes: to standardise, to cluster and to score. Gives scaler, centroids, masks and relevance."""
    pictures = load(data, np.arange(len(data)), model.device).pictures.split(1)
    scaler, clusters = StandardScaler(copy=False), MiniBatchKMeans(count, random_state=0, n_init=1)
    for picture in pictures:
        scaler.partial_fit(descriptors(model, layers, picture))
    for picture in pictures:
        clusters.partial_fit(scaler.transform(descriptors(model, layers, picture)))
    masks, relevance = [], []
    for picture in pictures:
        mask = clusters.predict(scaler.transform(descriptors(model, layers, picture)))
        logits = model(source := picture.clone().requires_grad_())
        (gradient,) = torch.autograd.grad((logits.T - logits).norm(), source)
        relevance.append(np.bincount(mask, gradient.abs().sum(1).flatten().cpu().numpy(), count))
        masks.append(mask.reshape(data.size) + 1)
    present = np.array([np.isin(np.arange(count) + 1, mask) for mask in masks])
    return (
        scaler,
        clusters.cluster_centers_,
        np.stack(masks),
        np.sum(relevance, 0) / present.sum(0).clip(min=1),
    )


def as_segmenter(
    model: Classifier, data: Dataset, layers: Sequence[str], scaler: StandardScaler, centroids: np.ndarray
) -> Segmenter:
    """The fast path, with the centroids that the dense one found."""
    maps = read_maps(model, layers, load(data, np.arange(1), model.device).pictures)
    mean, scale, means = (
        torch.tensor(a).float().to(model.device) for a in (scaler.mean_, 1 / scaler.scale_, centroids)
    )
    channels = [maps[index].shape[1] for index in range(len(layers))]
    return Descriptors(list(layers), channels, means, mean, scale).nearest(
        means, torch.arange(len(means)).to(model.device) + 1
    )
