import pytest

from funny_runtime import InputError
from funny_train.recipe import list_builtin_recipes, load_recipe, serialize_recipe, validate_recipe


@pytest.mark.parametrize("name", list_builtin_recipes())
def test_builtin_recipe_is_valid(name):
    recipe = load_recipe(name)
    assert recipe.description
    assert set(recipe.teachers) <= {*list_builtin_recipes(), "best"}
    assert validate_recipe(serialize_recipe(recipe)) == recipe


def test_overrides_parse_toml_or_text():
    recipe = load_recipe("minilm", ["epochs=3", "encoder=some/model", 'template=["edit"]'])
    assert (recipe.epochs, recipe.encoder, recipe.template) == (3, "some/model", ("edit",))


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("epoch=3", "epoch: no such setting"),
        ("epochs=0", "epochs: .*greater than 0"),
        ("learning_rate=fast", "learning_rate: .*number"),
        ("family=forest", "family is one of"),
        ('template=["replaced"]', "template needs"),
        ("teachers={minilm=[3,1]}", "start below stop"),
        ("synthetic_rows=5000", "list of teachers"),
        ('teachers=["large"]', "synthetic_rows"),
        ("synthetic_rows=100", "synthetic_rows: .*2000"),
        ("layers=[0,2]", "requires start_from"),
        ("sensitive_from=sensitive", "sensitive_loss"),
        ("epochs", "key=value"),
    ],
)
def test_invalid_setting_error_names_setting(override, cause):
    with pytest.raises(InputError, match=cause):
        load_recipe("minilm", [override])


def test_load_recipe_accepts_bom_and_crlf(tmp_path):
    (path := tmp_path / "mine.toml").write_bytes(b'\xef\xbb\xbffamily = "ridge"\r\n')
    assert load_recipe(str(path)).name == "mine"
