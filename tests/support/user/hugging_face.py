"""A user's transformers models with their processors, small enough to train in a second."""

import torch
import transformers

LABELS = {"id2label": {0: "good", 1: "defective"}, "label2id": {"good": 0, "defective": 1}}


def resnet():
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic", **LABELS
    )
    processor = transformers.ConvNextImageProcessor(
        size={"shortest_edge": 32},
        crop_pct=0.9,
        image_mean=[0.485, 0.456, 0.406],
        image_std=[0.229, 0.224, 0.225],
    )
    return transformers.ResNetForImageClassification(config).eval(), processor


def vit():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.ViTConfig(image_size=32, patch_size=4, initializer_range=0.2, **sizes, **LABELS)
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    return transformers.ViTForImageClassification(config).eval(), processor


def save(folder, model, processor, **options):
    model.save_pretrained(folder, **options)
    processor.save_pretrained(folder)
    return folder
