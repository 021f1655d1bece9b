"""Linear regression on word counts and word vectors, with scikit-learn."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import skops.io
from scipy import sparse
from sklearn.decomposition import MiniBatchSparsePCA, TruncatedSVD
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from funny_runtime.metrics import compute_rmse
from funny_runtime.tokenization.encoder import Encoding
from funny_runtime.types import FloatArray
from funny_train.data.dataset import DatasetSplits, get_edits, get_scores
from funny_train.data.encoding import encode_edits
from funny_train.families.model import TrainedModel
from funny_train.recipe import RidgeRecipe
from funny_train.words.vectors import Vectors, fit_vocabulary, load_word_encoder

ESTIMATORS_FILENAME = "estimators.skops"

# Sparse PCA requires dense input, so it uses only the most frequent words.
_SPARSE_PCA_WORD_COUNT = 500


@dataclass
class Regression:
    """A regressor and its feature extraction.

    Ids from 1 to `word_count` have a count column. `union` transforms the headline's counts.
    """

    recipe: RidgeRecipe
    vectors: Vectors
    word_count: int
    union: Any
    regressor: Any

    def predict(self, rows: Sequence[Encoding], use_bf16: bool = False) -> FloatArray:
        """Return uncalibrated scores. The precision is always the same."""
        return np.asarray(self.regressor.predict(self.compute_features(rows)))

    def compute_features(self, rows: Sequence[Encoding], fit: bool = False) -> Any:
        """Return the feature matrix. If `fit` is true, first fit the transformers to `rows`."""
        selected = self.recipe.features
        headline = self._count_words([row.ids[: row.second_start] for row in rows])
        edit = self._count_words([row.ids[row.edit_start : row.edit_end] for row in rows])
        replaced = self._count_words([row.ids[row.second_start :] for row in rows])
        columns = slice(1, self.word_count + 1)

        blocks = []
        if self.union:
            transform = self.union.fit_transform if fit else self.union.transform
            blocks.append(transform(headline[:, columns]))
        if "edit_counts" in selected:
            blocks += [edit[:, columns], replaced[:, columns]]
        if "vectors" in selected or "products" in selected:
            context, new, old = map(self._average_vectors, (headline, edit, replaced))
            if "vectors" in selected:
                blocks += [context, new, old]
            if "products" in selected:
                blocks += [new * context, new * old]
        if not any(map(sparse.issparse, blocks)):
            return np.hstack(blocks)
        return sparse.hstack(list(map(sparse.csr_matrix, blocks)), "csr")

    def _count_words(self, rows: list[list[int]]) -> Any:
        row_offsets = np.cumsum([0, *map(len, rows)])
        ids = [word_id for row in rows for word_id in row]
        shape = len(rows), len(self.vectors)
        counts = sparse.csr_matrix((np.ones(len(ids)), ids, row_offsets), shape)
        counts.sum_duplicates()
        return counts

    def _average_vectors(self, counts: Any) -> FloatArray:
        """Return each row's mean word vector, ignoring words without a vector."""
        vector_counts = counts @ self.vectors.any(1)
        return np.asarray(counts @ self.vectors / np.maximum(vector_counts, 1)[:, None])


def fit(recipe: RidgeRecipe, data: DatasetSplits, directory: Path) -> dict[str, Any]:
    """Fit the regression, save it in `directory`, and return its training metadata."""
    edits = get_edits(data.train)
    encoder, vectors, word_count, metadata = fit_vocabulary(recipe, edits, directory)
    rows, labels = encode_edits(edits, encoder), get_scores(data.train)
    is_funlines = np.array([row.from_funlines for row in data.train])
    if is_funlines.any() and not is_funlines.all():
        labels[is_funlines] -= labels[is_funlines].mean() - labels[~is_funlines].mean()

    union = _create_feature_union(recipe, min(word_count, len(rows)))
    regressor = _create_regressor(recipe, len(rows))
    features = Regression(recipe, vectors, word_count, union, regressor).compute_features(
        rows, True
    )
    regressor.fit(features, labels)
    stored = {"vectors": vectors, "counted": word_count, "union": union, "regressor": regressor}
    skops.io.dump(stored, directory / ESTIMATORS_FILENAME)
    return metadata | {"train_rmse": compute_rmse(regressor.predict(features), labels)}


def load(recipe: RidgeRecipe, directory: Path) -> TrainedModel:
    """Load the regression that `fit` saved in `directory`. skops rejects untrusted types."""
    # The stored-run tests verify that estimators from older scikit-learn versions score the same.
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        stored = skops.io.load(directory / ESTIMATORS_FILENAME, trusted=[_commonest_words])
    model = Regression(
        recipe, stored["vectors"], stored["counted"], stored["union"], stored["regressor"]
    )
    return TrainedModel(load_word_encoder(recipe, directory, len(model.vectors)), model)


def _create_feature_union(recipe: RidgeRecipe, max_rank: int) -> Any:
    component_count = max(1, min(recipe.components, max_rank - 1))
    transformers = {
        "counts": FunctionTransformer(),
        "tfidf": TfidfTransformer(),
        "svd": make_pipeline(
            TfidfTransformer(), TruncatedSVD(component_count, random_state=recipe.seed)
        ),
        "sparse_pca": make_pipeline(
            FunctionTransformer(_commonest_words),
            MiniBatchSparsePCA(component_count, alpha=0.1, max_iter=5, random_state=recipe.seed),
        ),
    }
    selected = [(name, step) for name, step in transformers.items() if name in recipe.features]
    return FeatureUnion(selected) if selected else None


def _commonest_words(counts: Any) -> Any:
    """Return the most frequent words' columns. Stored runs import this by module and name."""
    return counts[:, :_SPARSE_PCA_WORD_COUNT].toarray()


def _create_regressor(recipe: RidgeRecipe, row_count: int) -> Any:
    # scikit-learn's removed `normalize=True` equals this scaler with alpha times the row count.
    scaler = [StandardScaler(with_mean=False)] if recipe.normalize else []
    alpha = recipe.alpha * (row_count if recipe.normalize else 1)
    ridge = Ridge(alpha, tol=recipe.tolerance, random_state=recipe.seed)
    return make_pipeline(*scaler, ridge if recipe.regressor == "ridge" else LinearRegression())
