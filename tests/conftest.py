import os

import pytest
from hypothesis import settings

import factories
from funny_runtime import Scorer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tiny models gain nothing from more threads, and no test may reach the model hub.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def scorer():
    return Scorer()


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    return factories.make_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def data(data_dir):
    from funny_train.data.loading import load_data

    return load_data([data_dir])


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return factories.make_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def resources(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        environment = factories.make_resources(tmp_path_factory.mktemp("resources"))
        for name, value in environment.items():
            patch.setenv(name, value)
        patch.setattr("nltk.data.path", [environment["NLTK_DATA"]])
        yield environment


@pytest.fixture
def fit_tiny(data, encoder, tmp_path):
    from funny_train.fit import fit
    from funny_train.recipe import validate_recipe

    def fit_tiny(directory="run", data=data, encoder=encoder, **changes):
        recipe = validate_recipe(factories.transformer_settings(encoder, **changes))
        return fit(recipe, data, tmp_path / directory)

    return fit_tiny


@pytest.fixture(scope="session")
def tiny_run(data, encoder, tmp_path_factory):
    from funny_train.fit import fit
    from funny_train.recipe import validate_recipe

    recipe = validate_recipe(factories.transformer_settings(encoder))
    return fit(recipe, data, tmp_path_factory.mktemp("run"))
