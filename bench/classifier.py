"""What a careful person gets from scikit-learn and PyTorch, to set beside a run of `foveal train`.

Given that run's options.json, it tunes a logistic regression on the same DINOv2's features, and then fine-tunes
from it by the same recipe. Its split, shuffling and crops are its own. DATA has the folders train and test.
"""

import argparse
import json
import math
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from torch import Tensor
from torch.utils.data import DataLoader, Subset
from torchvision import transforms as T
from torchvision.datasets import ImageFolder
from transformers import AutoImageProcessor, AutoModel

HAS_BFLOAT16 = "bf16" in Path("/proc/cpuinfo").read_text()


class Classifier(torch.nn.Module):
    def __init__(self, name: str, classes: int) -> None:
        super().__init__()
        self.backbone = AutoModel.from_pretrained(name)
        # transformers classifies a DINOv2 by its class token and the mean of its patches.
        self.head = torch.nn.Linear(2 * self.backbone.config.hidden_size, classes)

    def features(self, pixels: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=HAS_BFLOAT16):
            tokens = self.backbone(pixels).last_hidden_state.float()
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.features(pixels))


def features_of(model: Classifier, images: Any) -> Tensor:
    with torch.no_grad():
        return torch.cat([model.eval().features(pixels) for pixels, _ in DataLoader(images, 8)])


def tuned_regression(features: Tensor, labels: Tensor) -> Any:
    search = GridSearchCV(LogisticRegression(max_iter=500), {"C": np.logspace(-3, 2, 6)}, scoring="neg_log_loss", cv=3)
    return search.fit(features, labels).best_estimator_


def start_head(model: Classifier, regression: Any, features: Tensor, labels: Tensor, smoothing: float) -> None:
    """The regression, scaled down until it is as sure as smoothed labels want."""
    weight, bias = (torch.tensor(values).float() for values in (regression.coef_, regression.intercept_))
    logits = F.linear(features, weight, bias)
    scales = [0.9**power for power in range(30)]
    scale = min(scales, key=lambda each: float(F.cross_entropy(logits * each, labels, label_smoothing=smoothing)))
    model.head.load_state_dict({"weight": weight * scale, "bias": bias * scale})


def parameter_groups(model: Classifier, options: SimpleNamespace) -> list[dict[str, Any]]:
    top = model.backbone.config.num_hidden_layers + 1
    groups = []
    for name, tensor in model.named_parameters():
        depth = 0 if "embeddings" in name else int(name.split(".")[3]) + 1 if ".layer." in name else top
        decay = options.weight_decay if tensor.dim() > 1 and name.endswith("weight") else 0
        groups.append(
            {"params": tensor, "lr": options.lr * options.layer_decay ** (top - depth), "weight_decay": decay}
        )
    return groups


def fine_tune(model: Classifier, images: Any, validation: Any, labels: Tensor, options: SimpleNamespace) -> float:
    """Leaves the model at its best epoch, and returns that epoch's validation accuracy."""
    batches = DataLoader(images, options.batch, shuffle=True)
    steps = options.epochs * len(batches)
    rising = round(options.warmup * steps)

    def share(step: int) -> float:
        return (
            (step + 1) / rising if step < rising else (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
        )

    optimizer = torch.optim.AdamW(parameter_groups(model, options), betas=(options.momentum, 0.999), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
    history: list[tuple[float, float]] = []
    for epoch in range(options.epochs):
        for pixels, targets in batches:
            optimizer.zero_grad()
            F.cross_entropy(model.train()(pixels), targets, label_smoothing=options.label_smoothing).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), options.clip)
            for group in optimizer.param_groups:
                group["lr"] *= len(targets) / options.batch
            optimizer.step()
            schedule.step()
        logits = model.head(features_of(model, validation)).detach()
        history.append((accuracy(logits, labels), -float(F.cross_entropy(logits, labels))))
        print(f"epoch {epoch + 1}: validation {history[-1][0]:.2%}, loss {-history[-1][1]:.4f}", flush=True)
        if history[-1] == max(history):
            best = deepcopy(model.state_dict())
        if 0 < options.patience <= epoch - np.argmax(history, axis=0).max():
            break
    model.load_state_dict(best)
    return max(history)[0]


def accuracy(logits: Tensor, labels: Tensor) -> float:
    return float((logits.argmax(1) == labels).float().mean())


def main(data: Path, options: SimpleNamespace, test_probe: bool) -> None:
    torch.manual_seed(options.seed)
    processor = AutoImageProcessor.from_pretrained(options.model)
    side, bicubic = processor.crop_size["height"], T.InterpolationMode.BICUBIC
    to_tensor = [T.ToTensor(), T.Normalize(processor.image_mean, processor.image_std)]
    plain = T.Compose([T.Resize(processor.size["shortest_edge"], bicubic), T.CenterCrop(side), *to_tensor])
    crop = T.RandomResizedCrop(side, (options.crop_scale, 1), interpolation=bicubic)
    augmented = ImageFolder(data / "train", T.Compose([crop, T.RandomHorizontalFlip(0.5 * options.flip), *to_tensor]))
    images, test = ImageFolder(data / "train", plain), ImageFolder(data / "test", plain)
    labels, test_labels = torch.tensor(images.targets), torch.tensor(test.targets)

    model = Classifier(options.model, len(images.classes))
    features = features_of(model, images)
    regression = tuned_regression(features, labels)
    if test_probe:
        print(f"scikit-learn: C {regression.C:g}, test {regression.score(features_of(model, test), test_labels):.2%}")

    fit, held = train_test_split(
        range(len(labels)), test_size=options.validation, stratify=labels, random_state=options.seed
    )
    regression.fit(features[fit], labels[fit])
    print(f"probe: validation {regression.score(features[held], labels[held]):.2%}", flush=True)
    start_head(model, regression, features[fit], labels[fit], options.label_smoothing)
    validation = fine_tune(model, Subset(augmented, fit), Subset(images, held), labels[held], options)
    tested = accuracy(model.head(features_of(model, test)), test_labels)
    print(f"PyTorch: validation {validation:.2%}, test {tested:.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("options", type=Path)
    parser.add_argument(
        "--test-probe", action="store_true", help="also test the regression, as `foveal train` does not"
    )
    arguments = parser.parse_args()
    main(arguments.data, SimpleNamespace(**json.loads(arguments.options.read_text())), arguments.test_probe)
