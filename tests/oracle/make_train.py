"""Stores scikit-learn's logistic regressions on random features, for the tests of the probe."""

import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression

L2 = 0.02
IMAGES, WIDTH, CLASSES = 120, 24, 4


def main(folder: Path) -> None:
    random = np.random.default_rng(0)
    labels = random.choice(CLASSES, IMAGES, p=[0.5, 0.25, 0.15, 0.1])
    centres = random.normal(size=(CLASSES, WIDTH)) * 0.5
    # Off centre and unevenly scaled, as real features are.
    features = (centres[labels] + random.normal(size=(IMAGES, WIDTH))) * random.uniform(0.5, 8, WIDTH) + 5
    several = (features - 5) @ random.normal(size=(WIDTH, CLASSES)) + random.normal(size=(IMAGES, CLASSES)) * 9 > 6

    def fit(y: np.ndarray, class_weight: str | None = None) -> LogisticRegression:
        inverse = 1 / (L2 * features.var(axis=0).sum())
        model = LogisticRegression(C=inverse, class_weight=class_weight, solver="newton-cg", tol=1e-10)
        return model.fit(features, y)

    one_hot = np.eye(CLASSES)[labels]
    tensors = {
        "features": features,
        "plain.targets": one_hot,
        "plain.logits": fit(labels).decision_function(features),
        "balanced.targets": one_hot * IMAGES / CLASSES / one_hot.sum(axis=0),
        "balanced.logits": fit(labels, "balanced").decision_function(features),
        "multi_label.targets": several,
        "multi_label.logits": np.stack([fit(y).decision_function(features) for y in several.T], axis=1),
    }
    folder.mkdir(parents=True, exist_ok=True)
    stored = {name: np.ascontiguousarray(values, np.float32) for name, values in tensors.items()}
    save_file(stored, folder / "probe.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
