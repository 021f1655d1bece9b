import runpy

import funny_runtime
from helpers import ROOT


def test_api_reference_is_current_and_complete():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    generated = runpy.run_path(str(ROOT / "scripts/api_reference.py"))["generate_reference"]()
    assert page == generated, "run: python scripts/api_reference.py"
    for name in set(funny_runtime.__all__) - {"__version__"}:
        assert f"\n## {name}\n" in page
    for name in vars(funny_runtime.Scorer):
        assert name.startswith("_") or f"\n### Scorer.{name}\n" in page
    for name in ("FloatArray", "Pair", "Pairs", "Errors", "Sources", "Format", "OnProgress"):
        assert f"{name} = " in page
