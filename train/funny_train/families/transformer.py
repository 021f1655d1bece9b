"""Any Hugging Face encoder, under a head that reads its first position and the edit."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers
from torch import Tensor, nn

from funny_runtime import InputError
from funny_runtime.text.edits import Edit
from funny_runtime.tokenization.encoder import ROLE_COUNT, SECOND_SEGMENT, InputEncoder
from funny_runtime.utils.atomic_write import write_atomic
from funny_train.data.dataset import DatasetSplits, LabeledExample
from funny_train.data.encoding import EncodedDataset, encode_edits
from funny_train.families.model import TrainedModel
from funny_train.neural import hub, initialization, lora, pruning
from funny_train.neural.batch import BatchSource
from funny_train.neural.hub import ENCODER_DIRNAME
from funny_train.neural.losses import HiddenStateLoss, TrainingLoss
from funny_train.neural.network import (
    Head,
    Network,
    PaddedBatch,
    pad_batch,
    pool_edit_states,
    read_weights,
    select_device,
    supports_bf16,
)
from funny_train.neural.recurrent import run_bilstm
from funny_train.neural.sampler import ExampleBatchSource
from funny_train.neural.trainer import train_network
from funny_train.recipe import TransformerRecipe

_ADAPTER_DIRNAME = "adapter"
_HEAD_FILENAME = "head.safetensors"
_LSTM_WIDTH = 50
_PRUNING_SAMPLE_SIZE = 4096


class Transformer(Network):
    """An encoder and a head. A loaded one has the `tokenizer_file` that a runtime would need."""

    benefits_from_bf16 = True
    tokenizer_file: hub.TokenizerFile | None = None

    def __init__(self, model: Any, recipe: TransformerRecipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.config = model.config
        self.backbone = model.get_encoder() if model.config.is_encoder_decoder else model
        self.backbone.config.use_cache = False
        if recipe.pooling != "pooler" and hasattr(self.backbone, "pooler"):
            self.backbone.pooler = None
        if recipe.frozen_layers >= len(self.layers):
            raise InputError(f"frozen_layers must be below the {len(self.layers)} layers in use")

        width = self.config.hidden_size
        # Role embeddings; weight files store this attribute name. They are added before the first
        # trainable layer, so that no gradient has to cross the frozen ones.
        self.marks = nn.Parameter(torch.zeros(ROLE_COUNT, width), requires_grad=recipe.mark_edit)
        if recipe.mark_edit:
            self.layers[recipe.frozen_layers].register_forward_pre_hook(self._add_role_embeddings)
        self.lstm = None
        if recipe.pooling == "bilstm":
            self.lstm = nn.LSTM(width, _LSTM_WIDTH, bidirectional=True)
        widths = {"first+edit": 2 * width, "bilstm": 2 * _LSTM_WIDTH}
        outputs = bool(recipe.fit_loss), bool(recipe.sensitive_loss)
        self.head = Head(widths.get(recipe.pooling, width), recipe.head, *outputs)

    @property
    def layers(self) -> nn.ModuleList:
        """The encoder's layers, lowest first."""
        return next(m for m in self.backbone.modules() if isinstance(m, nn.ModuleList))

    @property
    def embeddings(self) -> nn.Module:
        """The token embedding table."""
        embeddings: nn.Module = self.backbone.get_input_embeddings()
        return embeddings

    @property
    def has_segments(self) -> bool:
        """Whether the encoder has segment embeddings, as BERT does."""
        return getattr(self.config, "type_vocab_size", 0) > 1

    def list_new_parameters(self) -> list[nn.Parameter]:
        """List the parameters of the head, the role embeddings and any LSTM."""
        recurrent = self.lstm.parameters() if self.lstm else ()
        return [*self.head.parameters(), self.marks, *recurrent]

    def list_layer_parameters(self) -> list[nn.Parameter]:
        """List the parameters of the encoder layers."""
        return list(self.layers.parameters())

    def prepare_for_inference(self) -> None:
        """Set evaluation mode and cast the encoder to bf16, where the hardware supports that."""
        if supports_bf16(self.eval().device):
            self.backbone.bfloat16()
            if self.recipe.pooling == "pooler":
                self.backbone.pooler.float()

    def encode_for_student(self, inputs: PaddedBatch) -> tuple[Tensor, Tensor]:
        """Return the last layer's input, the exported graph's `states`, and the features."""
        captured = []
        with self.layers[-1].register_forward_pre_hook(lambda _, args: captured.append(args[0])):
            features = self.compute_features(inputs)
        return captured[0], features

    def train(self, mode: bool = True) -> "Transformer":
        """Set the training mode, with the encoder's dropout only if the recipe enables it."""
        super().train(mode)
        self.backbone.train(mode and self.recipe.dropout)
        return self

    def compute_hidden_states(self, inputs: PaddedBatch) -> Tensor:
        """Compute the last layer's output: [rows, tokens, width]."""
        ids, self._roles, mask = inputs
        if self.config.pad_token_id:  # RoBERTa derives position ids from the padding token.
            ids = torch.where(mask > 0, ids, self.config.pad_token_id)
        segments = {"token_type_ids": inputs.roles % (2 * SECOND_SEGMENT)}
        outputs = self.backbone(ids, attention_mask=mask, **segments if self.has_segments else {})
        states: Tensor = outputs[0].float()
        return states

    def compute_features(self, inputs: PaddedBatch) -> Tensor:
        """Compute the head's input: [rows, width]."""
        return self.encode(inputs)[1]

    def encode(self, inputs: PaddedBatch) -> tuple[Tensor, Tensor]:
        """Return each token's last state, and the features."""
        states = self.compute_hidden_states(inputs)
        return states, self._pool_states(states, inputs)

    def _pool_states(self, states: Tensor, inputs: PaddedBatch) -> Tensor:
        if self.lstm:
            with torch.autocast(self.device.type, enabled=False):
                return run_bilstm(self.lstm, states, inputs.attention_mask)[1]
        if self.recipe.pooling == "pooler":
            pooled: Tensor = self.backbone.pooler(states)
            return pooled
        parts = {"first": states[:, 0], "edit": pool_edit_states(states, inputs.roles)}
        return torch.cat([parts[name] for name in self.recipe.pooling.split("+")], 1)

    def _add_role_embeddings(
        self, _layer: nn.Module, arguments: tuple[Any, ...]
    ) -> tuple[Any, ...]:
        states, *others = arguments
        return states + nn.functional.embedding(self._roles, self.marks).to(states.dtype), *others


@torch.random.fork_rng()
def fit(recipe: TransformerRecipe, data: DatasetSplits, run_dir: Path) -> dict[str, Any]:
    """Fine-tune the recipe's encoder, and save it in `run_dir` with any adapters merged in."""
    tokenizer = hub.load_tokenizer(recipe.encoder, recipe.revision)
    torch.manual_seed(recipe.seed)
    network = Transformer(_load_pretrained(recipe), recipe)
    metadata = initialization.load_start_model(network, tokenizer, run_dir)
    if not recipe.start_from:
        network.head.initialize_bias(data.train)
    if recipe.added_words and data.student_rows:
        initialization.add_frequent_words(network, tokenizer, data.student_rows.count_words())
    encoder = hub.create_input_encoder(recipe, tokenizer)
    source, dev = (
        _create_batch_source(recipe, data, encoder),
        EncodedDataset.from_examples(data.dev, encoder),
    )
    if recipe.feed_forward:
        sample = encode_edits(data.sample_edits(_PRUNING_SAMPLE_SIZE, recipe.seed), encoder)
        pruning.prune_feed_forward(network, recipe.feed_forward, sample)
    peft_model = initialization.set_trainable_parameters(network)
    hub.save_config_and_tokenizer(network.config, tokenizer, run_dir / ENCODER_DIRNAME)
    state_loss = None
    if recipe.state_loss and data.student_rows:
        widths = (network.config.hidden_size, network.head.linear.in_features)
        state_loss = HiddenStateLoss(widths, data.student_rows.get_state_widths())

    curve = train_network(network, recipe, source, dev, run_dir, TrainingLoss(recipe, state_loss))

    network.float()
    if peft_model:
        lora.save_adapters(peft_model, run_dir / _ADAPTER_DIRNAME)
        peft_model.merge_and_unload()
    network.save(run_dir)
    if recipe.sensitive_loss and data.sensitive_labels:
        metadata |= _evaluate_sensitive(network, encoder, data.sensitive_labels.held_out)
    return metadata | {"curve": curve}


def load(recipe: TransformerRecipe, directory: Path) -> TrainedModel:
    """Open the model in a run directory, without the hub."""
    with hub.wrap_hub_errors(directory / ENCODER_DIRNAME), hub.skip_weight_initialization():
        config = transformers.AutoConfig.from_pretrained(directory / ENCODER_DIRNAME)
        network = Transformer(transformers.AutoModel.from_config(config).float(), recipe)
    network.load_state_dict(read_weights(directory))
    return _create_trained_model(network, hub.load_tokenizer(directory / ENCODER_DIRNAME))


def save_adapter_weights(recipe: TransformerRecipe, run_dir: Path, target: Path) -> None:
    """Copy all that a run learned, its adapters and its head, into the new directory `target`."""
    if not (run_dir / _ADAPTER_DIRNAME).is_dir():
        raise InputError(f"{run_dir} has no adapters; fit it with an adapter_rank")
    changes = (recipe.embedding_learning_rate, recipe.feed_forward, recipe.start_from)
    if any(changes) or recipe.pooling == "pooler":
        raise InputError(f"{run_dir} changed more of its encoder than its adapters hold")
    lora.copy_adapters(run_dir / _ADAPTER_DIRNAME, target, recipe.encoder, recipe.revision)
    weights = read_weights(run_dir)
    head = {name: weights[name] for name in weights if not name.startswith("backbone.")}
    write_atomic(target / _HEAD_FILENAME, safetensors.torch.save(head))


def load_from_adapters(recipe: TransformerRecipe, directory: Path) -> TrainedModel:
    """Rebuild a model from the hub's base weights and what `save_adapter_weights` wrote."""
    network = Transformer(_load_pretrained(recipe), recipe)
    lora.merge_saved_adapters(network.backbone, directory)
    network.load_state_dict(read_weights(directory, _HEAD_FILENAME), strict=False)
    return _create_trained_model(network, hub.load_tokenizer(recipe.encoder, recipe.revision))


def _create_trained_model(network: Transformer, tokenizer: Any) -> TrainedModel:
    network.tokenizer_file = hub.describe_tokenizer(tokenizer)
    return TrainedModel(
        hub.create_input_encoder(network.recipe, tokenizer), network.to(select_device()).eval()
    )


def _load_pretrained(recipe: TransformerRecipe) -> Any:
    with hub.wrap_hub_errors(recipe.encoder):
        config = transformers.AutoConfig.from_pretrained(recipe.encoder, revision=recipe.revision)
        if recipe.layers:
            layer_count = recipe.layers if isinstance(recipe.layers, int) else len(recipe.layers)
            if layer_count > config.num_hidden_layers:
                raise ValueError(f"it has only {config.num_hidden_layers} layers")
            config.num_hidden_layers = layer_count
            if getattr(config, "layer_types", None):
                config.layer_types = config.layer_types[:layer_count]
        if recipe.relu:
            if not hasattr(config, "hidden_act"):
                raise ValueError("its activation cannot be changed to ReLU")
            config.hidden_act = "relu"
        if recipe.max_tokens > getattr(config, "max_position_embeddings", recipe.max_tokens):
            raise ValueError(f"max_tokens is above its {config.max_position_embeddings} positions")
        # On rows this short, the fused attention kernel's backward pass would take 40% of a step.
        model = transformers.AutoModel.from_pretrained(
            recipe.encoder, revision=recipe.revision, config=config, attn_implementation="eager"
        ).float()
        if recipe.pooling == "pooler" and getattr(model, "pooler", None) is None:
            raise ValueError("it has no pooler")
    return model


def _create_batch_source(
    recipe: TransformerRecipe, data: DatasetSplits, encoder: InputEncoder
) -> BatchSource:
    if data.student_rows:
        return data.student_rows.create_batch_source(encoder)
    if not recipe.sensitive_loss:
        return ExampleBatchSource(EncodedDataset.from_examples(data.train, encoder), recipe)
    if not data.sensitive_labels:
        raise InputError("sensitive_loss needs the sensitive labels; use `funny-train distill`")
    labels = data.sensitive_labels.train
    rows = [LabeledExample(edit, math.nan) for edit in labels]
    rows += data.train if recipe.gold_rows else []
    return ExampleBatchSource(EncodedDataset.from_examples(rows, encoder), recipe, labels)


@torch.no_grad()
def _evaluate_sensitive(
    network: Transformer, encoder: InputEncoder, labels: Mapping[Edit, float]
) -> dict[str, float]:
    """Return the AUC of `sensitive` on `labels`, if they have both classes."""
    from sklearn.metrics import roc_auc_score  # scikit-learn takes a second to import.

    if len(set(labels.values())) < 2 or not network.head.sensitive:
        return {}
    features = network.eval().compute_features(
        pad_batch(encode_edits(labels, encoder), network.device)
    )
    logits = network.head.sensitive(features)[:, 0].cpu()
    return {"sensitive_auc": float(roc_auc_score(list(labels.values()), logits))}
