"""ResNet-18 classifies a picture, compiled by eqsat.

    python examples/resnet18.py [PICTURE]

It needs torch, huggingface_hub, safetensors and pillow, and downloads 47 MB of weights once. With no picture of yours,
it uses the portrait that comes with matplotlib.
"""

import argparse

import numpy as np
import torch
from torch import nn

WEIGHTS = "timm/resnet18.a1_in1k"


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shrink = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)] if stride > 1 else []
        self.downsample = nn.Sequential(*shrink)

    def forward(self, x):
        inner = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(inner)) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """The attributes are named as in the published weights."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        widths = [(64, 64), (64, 128), (128, 256), (256, 512)]
        stages = [nn.Sequential(Block(inputs, outputs), Block(outputs, outputs)) for inputs, outputs in widths]
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


def pretrained():
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = ResNet18()
    model.load_state_dict(load_file(hf_hub_download(WEIGHTS, "model.safetensors")))
    return model.eval()


def load_picture(path):
    """The middle of the picture, at the size and on the scale that the model was trained on."""
    from PIL import Image, ImageOps

    with Image.open(path) as picture:
        square = ImageOps.fit(ImageOps.exif_transpose(picture).convert("RGB"), (224, 224))
    pixels = (np.asarray(square) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.from_numpy(pixels).float().permute(2, 0, 1)[None].contiguous()


def class_names():
    """The weights come without names for ImageNet's classes. This model's configuration lists the same ones."""
    import json
    import pathlib

    from huggingface_hub import hf_hub_download

    return json.loads(pathlib.Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())["id2label"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("picture", nargs="?")
    path = parser.parse_args().picture
    if path is None:
        from matplotlib.cbook import get_sample_data

        path = get_sample_data("grace_hopper.jpg", asfileobj=False)
    model, picture, names = pretrained(), load_picture(path), class_names()
    with torch.no_grad():
        logits, expected = torch.compile(model, backend="eqsat")(picture), model(picture)
    for chance, label in zip(*logits[0].softmax(0).topk(5)):
        print(f"{chance:6.1%}  {names[str(int(label))]}")
    print(f"Largest difference from eager PyTorch: {(logits - expected).abs().max():.1e}")


if __name__ == "__main__":
    main()
