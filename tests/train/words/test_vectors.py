import sys

import pytest

from funny_runtime import FunnyError
from funny_train.data.dataset import get_edits
from funny_train.recipe import load_recipe
from funny_train.words.vectors import GENSIM_INSTALL_COMMAND, fit_vocabulary
from helpers import ROOT


def test_missing_gensim_error_gives_documented_command(resources, data, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)
    with pytest.raises(FunnyError) as error:
        fit_vocabulary(load_recipe("paper-word2vec-ridge"), get_edits(data.train), tmp_path)
    assert GENSIM_INSTALL_COMMAND in str(error.value)
    assert GENSIM_INSTALL_COMMAND in (ROOT / "docs/training.md").read_text("utf-8")
