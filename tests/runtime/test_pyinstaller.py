import os
import subprocess
import tomllib

import pytest

from funny_runtime import Scorer
from helpers import ROOT, run_program

pytest.importorskip("PyInstaller")

PROGRAM = """
from funny_runtime import Scorer
scorer = Scorer("fast")
print(scorer.score("Café fixes <roads/>", "toupee"), len(scorer.suggest("Bank loses <money/>")))
"""
# The program needs none of these, and bundling whichever are installed would take minutes.
EXCLUDED_MODULES = (
    "onnx openpyxl pandas polars pyarrow scipy setuptools tokenizers torch xlsxwriter yaml"
)


def test_frozen_program_finds_models_and_word_lists(tmp_path):
    # Register the entry point as installing does, so that the test needs no fresh install.
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    target = project["entry-points"]["pyinstaller40"]["hook-dirs"]
    metadata = tmp_path / "site" / "hooks-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: hooks\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[pyinstaller40]\nhook-dirs = {target}\n")

    (tmp_path / "game.py").write_text(PROGRAM, "utf-8")
    environment = {
        "PYTHONPATH": os.pathsep.join([str(metadata.parent), str(ROOT)]),
        "PYINSTALLER_CONFIG_DIR": str(tmp_path / "cache"),
    }
    excluded = [f"--exclude-module={name}" for name in EXCLUDED_MODULES.split()]
    built = run_program("pyinstaller", "game.py", *excluded, cwd=tmp_path, env=environment)
    assert built.returncode == 0, built.stderr.decode()

    score, suggestions = subprocess.check_output([tmp_path / "dist" / "game" / "game"]).split()
    assert float(score) == pytest.approx(Scorer("fast").score("Café fixes <roads/>", "toupee"))
    assert int(suggestions) == 10
