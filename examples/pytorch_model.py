"""Calibrates a PyTorch network that was trained on labels that are 30% wrong. Needs torch."""

import torch
from sklearn.datasets import load_digits

import transts_jax as tj

torch.manual_seed(0)
images, digits = map(torch.tensor, load_digits(return_X_y=True))
images = images.float() / 16
wrong = (digits + torch.randint(1, 10, digits.shape)) % 10
noisy_labels = torch.where(torch.rand(len(digits)) < 0.3, wrong, digits)
train, val, test = torch.randperm(len(digits)).split([800, 500, 497])

model = torch.nn.Sequential(
    torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Dropout(0.2), torch.nn.Linear(64, 10)
)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(60):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(images[train]), noisy_labels[train]).backward()
    optimizer.step()

# With dropout left on, the logits would not be those that the model serves.
model.eval()
calibrator = tj.fit(model(images[val]), noisy_labels[val])
print(calibrator.diagnostics["summary"])

# The test labels are clean here, so they show the true calibration error.
logits = model(images[test])
results = {"uncalibrated": logits.softmax(dim=1), "calibrated": calibrator.predict_proba(logits)}
for name, probs in results.items():
    print(f"ECE {name}: {tj.evaluate(probs, digits[test], metrics=['ece'])['ece']:.1%}")
