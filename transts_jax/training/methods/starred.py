"""A training method as a post-processor: the NPC paper's LRT*, MLC* and CausalNL*."""

import dataclasses

import numpy as np

from transts_jax.data import Split
from transts_jax.training.stages import Method, Stages, Trained


@dataclasses.dataclass(frozen=True, eq=False)
class Starred(Method):
    """Trains a classifier, and then a new network whose only labels are its predictions."""

    classifier: Method
    post_processor: Method

    @property
    def needs_hold_out(self) -> bool:
        return self.classifier.needs_hold_out or self.post_processor.needs_hold_out

    @property
    def needs_clean_labels(self) -> bool:
        return self.classifier.needs_clean_labels or self.post_processor.needs_clean_labels

    @property
    def uses_loss(self) -> bool:
        return self.classifier.uses_loss or self.post_processor.uses_loss

    def fit(self, stages: Stages) -> Trained:
        first = self.classifier.fit(stages.earlier("classifier"))
        train, val = (
            Split(split.images, first.logits(split).argmax(axis=1).astype(np.int32))
            for split in (stages.train, stages.val)
        )
        relabelled = dataclasses.replace(stages, train=train, val=val)
        second = self.post_processor.fit(relabelled).noting(*first.notes)
        # Its own matrix would lead to the classifier's predictions, and not to the labels.
        return second._replace(transition=first.transition)
