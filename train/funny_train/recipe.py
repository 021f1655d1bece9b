"""A recipe: everything that decides what a run learns, as a validated TOML file."""

import dataclasses
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from funny_runtime import InputError

BUILTIN_RECIPES_DIR = Path(__file__).with_name("recipes")

Count = Annotated[int, Field(ge=0, strict=True)]
Positive = Annotated[int, Field(gt=0, strict=True)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
TextPart = Literal["edited", "original", "edit", "replaced"]
Part = Literal["cls", "sep", TextPart]
Feature = Literal["counts", "tfidf", "svd", "sparse_pca", "edit_counts", "vectors", "products"]

_FORBID_EXTRA = ConfigDict(extra="forbid")


@dataclass(frozen=True, kw_only=True, config=_FORBID_EXTRA)
class Recipe:
    """The settings that every family has. docs/recipes.md explains each one.

    A new setting defaults to None, so that the hashes of stored searches' trials do not change.
    """

    family: str
    name: str
    description: str = ""
    seed: Annotated[int, Field(ge=0, lt=2**31, strict=True)] = 0
    funlines: Literal["offset", "merge", "skip"] = "offset"
    template: tuple[Part, ...] = ("edited", "replaced")
    max_tokens: Positive = 128
    calibrate: bool = False
    teachers: dict[str, tuple[Count, Count]] | tuple[str, ...] = dataclasses.field(
        default_factory=dict
    )
    synthetic_rows: Annotated[int, Field(ge=2_000, le=50_000_000, strict=True)] | None = None
    gold_rows: bool = True
    resample: Weight = 0
    junk_rows: Count = 0

    def __post_init__(self) -> None:
        if "edited" not in self.template and "edit" not in self.template:
            raise ValueError("the template needs 'edited' or 'edit'")
        if bool(self.synthetic_rows) != (bool(self.teachers) and isinstance(self.teachers, tuple)):
            raise ValueError("synthetic_rows and a list of teachers require each other")
        if any(start >= stop for start, stop in self.get_teacher_ranges().values()):
            raise ValueError("a teacher's rows are [start, stop], with start below stop")
        if self.junk_rows and not self.teachers:
            raise ValueError("junk_rows requires teachers")

    def get_teacher_ranges(self) -> dict[str, tuple[int, int]]:
        """Return the start and stop of the transfer rows that each teacher scores."""
        if isinstance(self.teachers, dict):
            return self.teachers
        return dict.fromkeys(self.teachers, (0, self.synthetic_rows or 0))


@dataclass(frozen=True, kw_only=True, config=_FORBID_EXTRA)
class NeuralRecipe(Recipe):
    """The settings of the training loop."""

    head: Literal["grades", "score", "relu"] = "grades"
    epochs: Positive = 1
    batch_size: Positive = 32
    learning_rate: Weight = 1e-4
    head_learning_rate: Weight | None = None
    embedding_learning_rate: Weight = 0
    weight_decay: Weight = 0.01
    schedule: Literal["linear", "constant"] = "linear"
    warmup: Fraction = 0.06
    patience: Positive = 2
    grade_loss: Weight = 0.5
    ranking_loss: Weight = 0
    fit_loss: Weight = 0
    state_loss: Weight = 0
    states_from: str | None = None
    state_passes: Positive | None = None
    optimizer: Literal["adamw", "muon"] | None = None
    averaging: Fraction = 0
    funlines_first: bool = False
    passes_after_funlines: Positive = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.funlines_first and self.funlines != "offset":
            raise ValueError("funlines_first needs funlines = 'offset'")
        if self.passes_after_funlines > 1 and not self.funlines_first:
            raise ValueError("passes_after_funlines needs funlines_first = true")
        if bool(self.state_loss) != bool(self.states_from):
            raise ValueError("state_loss and states_from require each other")
        if self.states_from and self.states_from not in self.teachers:
            raise ValueError("states_from must be one of the teachers")
        if self.fit_loss and not self.teachers:
            raise ValueError("fit_loss requires teachers")
        if self.family != "transformer" and (
            self.fit_loss or self.state_loss or self.optimizer == "muon"
        ):
            raise ValueError("fit_loss, state_loss and Muon require family = 'transformer'")


@dataclass(frozen=True, kw_only=True, config=_FORBID_EXTRA)
class TransformerRecipe(NeuralRecipe):
    """A pretrained encoder, its trainable parts, and the input of its head."""

    encoder: str
    revision: str | None = None
    template: tuple[Part, ...] = ("cls", "edited", "sep", "replaced", "sep")
    pooling: Literal["first+edit", "edit", "first", "pooler", "bilstm"] = "first+edit"
    mark_edit: bool = True
    dropout: bool = False
    layers: Positive | Annotated[tuple[Count, ...], Field(min_length=1)] | None = None
    feed_forward: Positive | None = None
    relu: bool = False
    start_from: str | None = None
    frozen_layers: Count = 0
    adapter_rank: Count = 0
    added_words: Positive | None = None
    sensitive_loss: Weight | None = None
    sensitive_from: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.layers, tuple) and not self.start_from:
            raise ValueError("a list of layers requires start_from")
        if self.added_words and not (self.teachers and self.embedding_learning_rate):
            raise ValueError("added_words requires teachers and an embedding_learning_rate")
        if bool(self.sensitive_from) != bool(self.sensitive_loss and self.teachers):
            raise ValueError("in a student, sensitive_loss and sensitive_from require each other")


@dataclass(frozen=True, kw_only=True, config=_FORBID_EXTRA)
class WordRecipe(Recipe):
    """How the word-level families clean text and find word vectors."""

    template: tuple[TextPart, ...] = ("edited", "replaced")
    keep: Literal["all", "words", "letters"] = "all"
    keep_names: bool = False
    merge_entities: bool = False
    stop_words: Literal["none", "nltk", "spacy"] = "none"
    reduce: Literal["none", "lemma", "stem"] = "none"
    min_count: Positive = 1
    vectors: Literal["none", "glove", "word2vec"] = "none"
    extra_words: Count = 0
    vector_size: Positive = 20
    window: Positive = 10
    skip_gram: bool = False
    word2vec_epochs: Positive = 30
    hierarchical_softmax: bool = False
    whiten_vectors: bool = False


@dataclass(frozen=True, kw_only=True, config=_FORBID_EXTRA)
class BilstmRecipe(WordRecipe, NeuralRecipe):
    """A BiLSTM over word vectors."""

    vectors: Literal["glove", "word2vec"] = "glove"
    hidden_size: Positive = 50
    dropout: Fraction = 0.2
    input_dropout: Fraction = 0
    batch_norm: bool = False
    read_edit: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_norm and self.batch_size < 2:
            raise ValueError("batch norm needs a batch_size of 2 or more")


@dataclass(frozen=True, kw_only=True, config=_FORBID_EXTRA)
class RidgeRecipe(WordRecipe):
    """A linear model over features of the words."""

    features: Annotated[tuple[Feature, ...], Field(min_length=1)] = ("tfidf",)
    components: Positive = 100
    regressor: Literal["ridge", "linear"] = "ridge"
    alpha: Weight = 1
    tolerance: Weight = 1e-4
    normalize: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.template[0] not in ("edited", "edit") or self.template[1:] not in (
            (),
            ("replaced",),
        ):
            raise ValueError("Ridge's template is 'edited' or 'edit', then optionally 'replaced'")
        if self.vectors == "none" and {"vectors", "products"} & set(self.features):
            raise ValueError("these features need vectors = 'glove' or 'word2vec'")


_FAMILIES: dict[str, type[Recipe]] = {
    "transformer": TransformerRecipe,
    "bilstm": BilstmRecipe,
    "ridge": RidgeRecipe,
}


def list_builtin_recipes() -> list[str]:
    """List the recipes that come with the toolkit."""
    return sorted(path.stem for path in BUILTIN_RECIPES_DIR.glob("*.toml"))


def load_recipe(name_or_path: str, overrides: Sequence[str] = ()) -> Recipe:
    """Read a built-in recipe or a TOML file, and apply `key=value` overrides."""
    return apply_overrides(read_settings(name_or_path), dict(map(parse_setting, overrides)))


def apply_overrides(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> Recipe:
    """Apply changes to a recipe's settings. Another encoder does not inherit the revision."""
    changed = {**settings, **changes}
    if changed.get("encoder") != settings.get("encoder") and "revision" not in changes:
        changed.pop("revision", None)
    return validate_recipe(changed)


def read_settings(name_or_path: str) -> dict[str, Any]:
    """Read a built-in recipe or a TOML file, without validating it."""
    names = list_builtin_recipes()
    path = (
        BUILTIN_RECIPES_DIR / f"{name_or_path}.toml"
        if name_or_path in names
        else Path(name_or_path)
    )
    if not path.is_file():
        raise InputError(
            f"{name_or_path} is neither a file nor a built-in recipe: {', '.join(names)}"
        )
    try:
        return {"name": path.stem} | tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None


def validate_recipe(settings: Mapping[str, Any]) -> Recipe:
    """Turn settings into their family's recipe, or raise `InputError` naming each error."""
    family = settings.get("family")
    if not isinstance(family, str) or family not in _FAMILIES:
        raise InputError(f"a recipe's family is one of {', '.join(_FAMILIES)}, not {family!r}")
    try:
        return TypeAdapter(_FAMILIES[family]).validate_python(settings)
    except ValidationError as error:
        messages = (
            f"{detail['loc'][0] if detail['loc'] else 'recipe'}: "
            + detail["msg"].replace("Unexpected keyword argument", "no such setting")
            for detail in error.errors()
        )
        raise InputError(f"the recipe is invalid. {'; '.join(messages)}") from None


def serialize_recipe(recipe: Recipe, defaults: bool = True) -> dict[str, Any]:
    """Convert the recipe to values that TOML and JSON can hold."""
    settings: dict[str, Any] = TypeAdapter(type(recipe)).dump_python(
        recipe, mode="json", exclude_none=True, exclude_defaults=not defaults
    )
    return settings


def parse_setting(setting: str) -> tuple[str, Any]:
    """Read `key=value`, where the value is TOML or else plain text."""
    key, equals, value = setting.partition("=")
    if not equals:
        raise InputError(f"{setting!r} is not of the form key=value")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value
