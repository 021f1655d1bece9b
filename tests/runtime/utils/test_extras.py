import pytest

from funny_runtime.utils.extras import format_install_hint


@pytest.mark.parametrize(
    ("module", "target"),
    [("pyarrow.parquet", "'.[tables]'"), ("torch", "'.[train]'"), ("numpy", ".")],
)
def test_install_hint_names_extra(module, target):
    assert format_install_hint(ModuleNotFoundError(name=module)).endswith(f"pip install {target}")
