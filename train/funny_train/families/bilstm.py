"""A bidirectional LSTM over word vectors."""

from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from funny_runtime.tokenization.encoder import ROLE_COUNT
from funny_train.data.dataset import DatasetSplits, get_edits
from funny_train.data.encoding import EncodedDataset
from funny_train.families.model import TrainedModel
from funny_train.neural.network import (
    Head,
    Network,
    PaddedBatch,
    pool_edit_states,
    read_weights,
    select_device,
)
from funny_train.neural.recurrent import run_bilstm
from funny_train.neural.trainer import train_network
from funny_train.recipe import BilstmRecipe
from funny_train.words.vectors import fit_vocabulary, load_word_encoder


class Bilstm(Network):
    """A BiLSTM regressor. The submodules' attribute names are the keys of stored weights."""

    def __init__(self, vectors: Tensor, recipe: BilstmRecipe) -> None:
        super().__init__()
        self.recipe = recipe
        vector_size, hidden_size = vectors.shape[1], recipe.hidden_size
        is_frozen = not recipe.embedding_learning_rate
        self.words = nn.Embedding.from_pretrained(vectors, freeze=is_frozen, padding_idx=0)
        # Role embeddings.
        self.marks = nn.Parameter(torch.zeros(ROLE_COUNT, vector_size), recipe.read_edit)
        self.lstm = nn.LSTM(vector_size, hidden_size, bidirectional=True)
        feature_count = 4 * hidden_size + vector_size if recipe.read_edit else 2 * hidden_size
        self.norm = nn.BatchNorm1d(feature_count) if recipe.batch_norm else None
        self.head = Head(feature_count, recipe.head)

    @property
    def embeddings(self) -> nn.Module:
        """The word embeddings, which have their own learning rate."""
        return cast(nn.Module, self.words)

    def compute_features(self, inputs: PaddedBatch) -> Tensor:
        """Return the final LSTM states and, with `read_edit`, the edit's pooled states."""
        dropout = nn.functional.dropout
        vectors = dropout(self.words(inputs.input_ids), self.recipe.input_dropout, self.training)
        embedded = vectors + nn.functional.embedding(inputs.roles, self.marks)
        outputs, features = run_bilstm(self.lstm, embedded, inputs.attention_mask)
        if self.recipe.read_edit:
            edit_states = pool_edit_states(torch.cat([outputs, vectors], 2), inputs.roles)
            features = torch.cat([features, edit_states], 1)
        features = dropout(features, self.recipe.dropout, self.training)
        return self.norm(features) if self.norm else features


def fit(recipe: BilstmRecipe, data: DatasetSplits, directory: Path) -> dict[str, Any]:
    """Train a BiLSTM, save it in `directory`, and return its training metadata."""
    encoder, pretrained, _, metadata = fit_vocabulary(recipe, get_edits(data.train), directory)
    train, dev = (
        EncodedDataset.from_examples(data.train, encoder),
        EncodedDataset.from_examples(data.dev, encoder),
    )
    vectors = torch.from_numpy(pretrained)
    with torch.random.fork_rng(range(torch.cuda.device_count())):  # Restores the caller's state.
        torch.manual_seed(recipe.seed)
        if recipe.embedding_learning_rate:  # Initialize missing vectors randomly.
            is_missing = (vectors[1:] == 0).all(1, keepdim=True)
            vectors[1:] += is_missing * torch.randn_like(vectors[1:]) * vectors.std()
        network = Bilstm(vectors, recipe)
        curve = train_network(network, recipe, train, dev, directory)
    network.save(directory)
    return metadata | {"curve": curve}


def load(recipe: BilstmRecipe, directory: Path) -> TrainedModel:
    """Load the BiLSTM that `fit` saved in `directory`."""
    weights = read_weights(directory)
    with torch.random.fork_rng([]):
        network = Bilstm(weights["words.weight"], recipe)
    network.load_state_dict(weights)
    encoder = load_word_encoder(recipe, directory, network.words.num_embeddings)
    return TrainedModel(encoder, network.to(select_device()).eval())
