"""Calibrates a Hugging Face sentiment classifier on labels that are 20% wrong.

Needs torch and transformers, and downloads a model of about 270 MB. The reviews are made from
templates, whose phrases are model-labelled. Put your own texts and labels in their place.
"""

import itertools

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import transts_jax as tj

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SUBJECTS = ["film", "book", "album", "play", "sequel", "finale", "hotel", "meal", "tour", "game"]
OPENINGS = ["The", "Honestly, the", "I had my doubts. The", "Everyone talks about it, and the"]
VERDICTS = {
    "POSITIVE": ["was a delight", "was not bad at all", "grew on me", "left nothing to be desired",
                 "was worth the wait", "never let up", "had me from the start", "did the job"],
    "NEGATIVE": ["was a mess", "was not much fun", "dragged on", "could have been great",
                 "was easy to forget", "had seen better days", "tested my patience", "fell flat"],
}  # fmt: skip

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForSequenceClassification.from_pretrained(MODEL).eval()
class_names = [model.config.id2label[index] for index in range(model.config.num_labels)]

reviews = {
    f"{opening} {subject} {verdict}.": name
    for name in class_names
    for opening, subject, verdict in itertools.product(OPENINGS, SUBJECTS, VERDICTS[name])
}
texts, true_labels = list(reviews), np.array(list(reviews.values()))
rng = np.random.default_rng(0)
wrong = np.where(true_labels == "POSITIVE", "NEGATIVE", "POSITIVE")
noisy_labels = np.where(rng.random(len(texts)) < 0.2, wrong, true_labels)
val, test = np.split(rng.permutation(len(texts)), [400])


@torch.inference_mode()
def logits_of(batch):
    return model(**tokenizer(batch, padding=True, truncation=True, return_tensors="pt")).logits


logits = torch.cat([logits_of(texts[start : start + 64]) for start in range(0, len(texts), 64)])

# The rate is optional. Without it, so few rows leave a wide range for the noise.
calibrator = tj.fit(logits[val], noisy_labels[val], class_names=class_names, noise_rate=0.2)
print(calibrator.diagnostics["summary"])

results = {
    "uncalibrated": logits[test].softmax(dim=1),
    "calibrated": calibrator.predict_proba(logits[test]),
}
for name, probs in results.items():
    ece = tj.evaluate(probs, true_labels[test], class_names=class_names, metrics=["ece"])["ece"]
    print(f"ECE {name}: {ece:.1%}")
