"""The training loss: the score's squared error, plus the terms that the recipe weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from funny_train.neural.batch import StateTargets, TrainingBatch
from funny_train.neural.network import Network, copy_to_device
from funny_train.recipe import NeuralRecipe, TransformerRecipe

# The weight of the features within the hidden-state loss. The token states have the rest.
_FEATURES_WEIGHT = 0.25


class HiddenStateLoss(nn.Module):
    """Regresses a teacher's states on a student's, through linear maps that are not saved.

    Each argument is the width of the token states and of the features.
    """

    def __init__(self, student_widths: tuple[int, int], teacher_widths: tuple[int, int]) -> None:
        super().__init__()
        self.words, self.features = map(nn.Linear, student_widths, teacher_widths)
        for parameter in self.parameters():  # The student gets no gradient from random maps.
            nn.init.zeros_(parameter)

    def forward(self, states: Tensor, features: Tensor, targets: StateTargets) -> Tensor:
        """Return the mean squared error over the rows that have states."""
        token_errors = (self.words(states) - targets.tokens).square().mean(2)
        feature_errors = (self.features(features) - targets.features).square().mean(1)
        return torch.lerp(
            _compute_masked_mean(token_errors, targets.token_mask),
            _compute_masked_mean(feature_errors, targets.token_mask.any(1)),
            _FEATURES_WEIGHT,
        )


class TrainingLoss(nn.Module):
    """The loss of a network on a batch. It masks missing targets, so a GPU never synchronizes."""

    def __init__(self, recipe: NeuralRecipe, state_loss: HiddenStateLoss | None = None) -> None:
        super().__init__()
        self._recipe = recipe
        self.matcher = state_loss  # Checkpoints store this attribute name.

    def forward(self, network: Network, batch: TrainingBatch) -> tuple[Tensor, Tensor]:
        """Return the loss and, for the learning curve, the score's mean squared error."""
        recipe, head = self._recipe, network.head
        score, grades, fit, sensitive, is_funlines, headline_id = (
            copy_to_device(column.astype("float32"), network.device) for column in batch.targets
        )
        loss = score.new_zeros(())
        with network.autocast():
            states, features = network.encode(batch.inputs.to(network.device))
            if self.matcher and batch.states:
                loss = recipe.state_loss * self.matcher(states, features, batch.states)
        features = features.float()
        scores, logits = head(features, is_funlines)
        errors = (scores - score.nan_to_num()) * score.isfinite()
        squared_error = errors.square().mean()

        loss = loss + squared_error
        if head.kind == "grades":
            loss = loss + recipe.grade_loss * functional.cross_entropy(logits, grades.nan_to_num())
        if recipe.ranking_loss:
            is_pair = (headline_id[:, None] == headline_id).triu(1)
            pair_errors = (errors[:, None] - errors).square()
            loss = loss + recipe.ranking_loss * _compute_masked_mean(pair_errors, is_pair)
        if head.fit:
            loss = loss + recipe.fit_loss * _compute_cross_entropy(head.fit(features), fit).mean()
        if head.sensitive and isinstance(recipe, TransformerRecipe) and recipe.sensitive_loss:
            row_losses = _compute_cross_entropy(head.sensitive(features), sensitive)
            mean_loss = _compute_masked_mean(row_losses, sensitive.isfinite())
            loss = loss + recipe.sensitive_loss * mean_loss
        return loss, squared_error.detach()


def _compute_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Return each row's binary cross-entropy, or 0 where its target is NaN."""
    return functional.binary_cross_entropy_with_logits(
        logits[:, 0], targets.nan_to_num(), weight=targets.isfinite().float(), reduction="none"
    )


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
