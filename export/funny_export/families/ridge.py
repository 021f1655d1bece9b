"""Exports a Ridge run: folds its sparse features, then converts the regressor with skl2onnx.

A row contains a dozen words of many thousand. Every count-based feature is linear in the counts or
in their TF-IDF, so all its columns fold into one weight per word.
"""

import warnings
from typing import Any, cast

import numpy as np
from sklearn.linear_model import LinearRegression

from funny_export.families.artifacts import ExportArtifacts
from funny_export.graph.builder import INPUT_IDS, OPSET, ROLES, GraphBuilder, Value
from funny_export.graph.quantization import EPSILON
from funny_runtime.tokenization.encoder import SECOND_SEGMENT
from funny_runtime.types import FloatArray
from funny_train.families.ridge import Regression
from funny_train.run.directory import Run
from funny_train.words.vectors import load_tokenizer_config

with warnings.catch_warnings(action="ignore"):  # It imports a deprecated scikit-learn module.
    from skl2onnx import to_onnx


def list_precisions(run: Run) -> tuple[str, ...]:
    """List the precisions that `run` can be exported in."""
    return ("fp32",)


def convert_run(run: Run, precision: str) -> ExportArtifacts:
    """Build the graph and the tokenizer of `run`."""
    graph = GraphBuilder()
    output = _RegressionBuilder(graph, cast(Regression, run.model.predictor)).add_regression()
    graph.add_score_outputs(output, "score", run.metadata)
    return ExportArtifacts(graph.build_model(), "wordtable", load_tokenizer_config(run.directory))


class _RegressionBuilder:
    def __init__(self, graph: GraphBuilder, model: Regression) -> None:
        self._graph, self._add_node, self._model = graph, graph.add_node, model
        self._replaced_mask = graph.cast_to_float(
            graph.add_node("BitwiseAnd", ROLES, SECOND_SEGMENT)
        )
        self._headline_mask = graph.add_node("Sub", 1.0, self._replaced_mask)
        self._edit_mask = graph.add_edit_mask()

        *scaler, linear = model.regressor.named_steps.values()
        self._weights: FloatArray = linear.coef_ / (scaler[0].scale_ if scaler else 1)
        self._intercept = float(linear.intercept_)

    def add_regression(self) -> Value:
        """Add the features, in the regressor's column order, and return the prediction."""
        model = self._model
        steps = model.union.transformer_list if model.union else []
        sums = [self._fold_union_step(name, step) for name, step in steps]
        if "edit_counts" in model.recipe.features:
            for mask in (self._edit_mask, self._replaced_mask):
                sums.append(self._sum_word_weights(self._pop_weights(model.word_count), mask))

        regressor = LinearRegression()
        regressor.coef_ = np.concatenate([np.ones(len(sums)), self._weights])
        regressor.intercept_ = self._intercept
        example = np.zeros((1, len(regressor.coef_)), np.float32)
        converted = to_onnx(regressor, example, target_opset={"": OPSET, "ai.onnx.ml": 1})
        features = self._add_node("Concat", *sums, *self._add_vector_features(), axis=1)
        return self._graph.inline_model(converted, features)[0]

    def _pop_weights(self, column_count: int) -> FloatArray:
        popped, self._weights = self._weights[:column_count], self._weights[column_count:]
        return popped

    def _fold_union_step(self, name: str, step: Any) -> Value:
        """Return the contribution of one step of the feature union to the score."""
        if name == "counts":
            weights = self._pop_weights(self._model.word_count)
            return self._sum_word_weights(weights, self._headline_mask)
        if name == "tfidf":
            return self._sum_tfidf_weights(self._pop_weights(self._model.word_count), step.idf_)
        reducer = step[-1]
        weights = self._pop_weights(len(reducer.components_))
        if name == "svd":
            return self._sum_tfidf_weights(weights @ reducer.components_, step[0].idf_)
        # Sparse PCA is affine, so its outputs for the zero vector and the unit vectors define it.
        basis = np.eye(reducer.n_features_in_ + 1, reducer.n_features_in_, -1)
        outputs = reducer.transform(basis).reshape(len(basis), -1) @ weights
        self._intercept += float(outputs[0])
        return self._sum_word_weights(outputs[1:] - outputs[0], self._headline_mask)

    def _sum_tfidf_weights(self, weights: FloatArray, idf: FloatArray) -> Value:
        add_node, mask = self._add_node, self._headline_mask
        is_same_word = add_node("Equal", *(add_node("Unsqueeze", INPUT_IDS, [i]) for i in (1, 2)))
        counts = add_node(
            "MatMul", add_node("Unsqueeze", mask, [1]), self._graph.cast_to_float(is_same_word)
        )
        # A word with count n contributes n at each of its n tokens, which squares the count.
        counts = add_node("Mul", add_node("Squeeze", counts, [1]), mask)
        norm = add_node("Sqrt", add_node("Max", self._sum_word_weights(idf**2, counts), EPSILON))
        return add_node("Div", self._sum_word_weights(weights * idf, mask), norm)

    def _sum_word_weights(self, weights: FloatArray, mask: Value) -> Value:
        """Sum `weights[id - 1] * mask` over each row's tokens: [rows, 1]. Other ids weigh 0."""
        table = np.zeros(len(self._model.vectors))
        table[1 : len(weights) + 1] = weights
        token_weights = self._add_node("Gather", table, INPUT_IDS)
        return self._add_node("ReduceSum", self._add_node("Mul", token_weights, mask), [1])

    def _add_vector_features(self) -> list[Value]:
        add_node, names, table = self._add_node, self._model.recipe.features, self._model.vectors
        if "vectors" not in names and "products" not in names:
            return []
        vectors = add_node("Gather", table, INPUT_IDS)
        has_vector = add_node("Gather", table.any(1).astype(np.float32), INPUT_IDS)
        headline, edit, replaced = (
            self._graph.add_masked_mean(vectors, add_node("Mul", mask, has_vector))
            for mask in (self._headline_mask, self._edit_mask, self._replaced_mask)
        )
        features = [headline, edit, replaced] if "vectors" in names else []
        if "products" in names:
            features += [add_node("Mul", edit, headline), add_node("Mul", edit, replaced)]
        return features
