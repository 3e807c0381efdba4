"""Calibrates a scikit-learn pipeline whose training labels are 30% wrong."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import transts_jax as tj

images, digits = load_digits(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(images, digits, test_size=0.4, random_state=0)

rng = np.random.default_rng(0)
wrong = (y_train + rng.integers(1, 10, len(y_train))) % 10
noisy_labels = np.where(rng.random(len(y_train)) < 0.3, wrong, y_train)

pipeline = make_pipeline(StandardScaler(), LogisticRegression())
model = tj.NoisyCalibratedClassifier(pipeline).fit(x_train, noisy_labels)
print(model.calibrator_.diagnostics["summary"])

# The test labels are clean here, so they show the true calibration error.
for name, classifier in {"uncalibrated": model.estimator_, "calibrated": model}.items():
    ece = tj.evaluate(classifier.predict_proba(x_test), y_test, metrics=["ece"])["ece"]
    print(f"ECE {name}: {ece:.1%}")
