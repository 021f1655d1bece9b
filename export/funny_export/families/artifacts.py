"""The result of a family's exporter."""

from typing import Any, NamedTuple

import onnx


class ExportArtifacts(NamedTuple):
    """A graph, the manifest's name for its tokenizer, and the content of tokenizer.json."""

    graph: onnx.ModelProto
    tokenizer_type: str
    tokenizer_spec: dict[str, Any]
