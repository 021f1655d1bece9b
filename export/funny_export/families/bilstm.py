"""Exports a BiLSTM run."""

from typing import cast

from funny_export.families.artifacts import ExportArtifacts
from funny_export.graph.builder import INPUT_IDS, ROLES, GraphBuilder, to_numpy
from funny_export.graph.lstm import add_bilstm
from funny_train.families.bilstm import Bilstm
from funny_train.run.directory import Run
from funny_train.words.vectors import load_tokenizer_config


def list_precisions(run: Run) -> tuple[str, ...]:
    """List the precisions that `run` can be exported in."""
    return ("fp32",)


def convert_run(run: Run, precision: str) -> ExportArtifacts:
    """Build the graph and the tokenizer of `run`."""
    network = cast(Bilstm, run.model.predictor)
    graph = GraphBuilder()
    add_node = graph.add_node
    embeddings = add_node("Gather", to_numpy(network.words.weight), INPUT_IDS)
    inputs = add_node("Add", embeddings, add_node("Gather", to_numpy(network.marks), ROLES))
    outputs, features = add_bilstm(graph, network.lstm, inputs)
    if network.recipe.read_edit:
        edit_mask = graph.add_edit_mask()
        states = add_node("Concat", outputs, embeddings, axis=2)
        features = add_node("Concat", features, graph.add_masked_mean(states, edit_mask), axis=1)
    if norm := network.norm:
        parameters = map(to_numpy, (norm.weight, norm.bias, norm.running_mean, norm.running_var))
        features = add_node("BatchNormalization", features, *parameters, epsilon=norm.eps)
    head_output = graph.add_linear(features, network.head.linear)
    graph.add_score_outputs(head_output, network.head.kind, run.metadata)
    return ExportArtifacts(graph.build_model(), "wordtable", load_tokenizer_config(run.directory))
