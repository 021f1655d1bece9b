import pytest
import tomli_w


@pytest.fixture
def teacher_recipe(tmp_path):
    path = tmp_path / "linear.toml"
    path.write_text(tomli_w.dumps({"family": "ridge", "template": ["edit"]}))
    return str(path)


@pytest.fixture
def headline_sets():
    return {"own-headlines": ["Governor visits flooded town", "Bank closes its oldest branch"]}
