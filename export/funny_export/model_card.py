"""Renders a model card from a manifest.

The template's expressions are escaped unless marked `safe`, so that user-supplied text, such as a
recipe's name, is never interpreted as Markdown or HTML.
"""

import html
import re
from collections.abc import Mapping
from typing import Any

import jinja2
import tomli_w

from funny_train.data import attribution
from funny_train.recipe import validate_recipe
from funny_train.words.sources import list_required_resources

_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]|~$@#]|(?<=www)\.|:(?=//)", re.IGNORECASE)
_UNSAFE_IN_CODE_BLOCK = re.compile(r"[<>`\x7f-\x9f]")


def render_model_card(manifest: Mapping[str, Any]) -> str:
    """Return Markdown that describes a model's outputs, limitations, accuracy and sources."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("funny_export", "."),
        finalize=lambda value: value if hasattr(value, "__html__") else _escape_text(str(value)),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("model_card.md.jinja").render(
        manifest,
        source_keys=_list_source_keys(manifest),
        attribution=attribution,
        recipe_toml=_format_toml(manifest["recipe"]),
    )


def _list_source_keys(manifest: Mapping[str, Any]) -> list[str]:
    """List the attribution keys of the data and the resources that a model was trained on."""
    data, recipe = manifest["data"], manifest["recipe"]
    keys = list(data.get("sources", []))
    if "source" in data:  # Release 0.1 recorded one source; the others follow from the recipe.
        keys.append(data["source"])
        if "family" in recipe:
            keys += list_required_resources(validate_recipe(recipe))
        if recipe.get("teachers"):
            keys += [attribution.UNRECORDED_HEADLINES, attribution.WORDNET]
    for tuning in manifest.get("tunings", []):
        keys += tuning["sources"]
    return attribution.sort_source_keys(keys)


def _escape_text(text: str) -> str:
    """Collapse `text` to one line, and replace Markdown and HTML syntax with entities."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    escaped = _MARKDOWN_SYNTAX.sub(lambda match: f"\0{ord(match[0])};", " ".join(printable.split()))
    return html.escape(escaped, quote=False).replace("\0", "&#")


def _format_toml(settings: dict[str, Any]) -> str:
    """Serialize `settings`, with TOML escapes for characters that could close a code fence."""
    toml = tomli_w.dumps(settings)
    return _UNSAFE_IN_CODE_BLOCK.sub(lambda match: f"\\u{ord(match[0]):04x}", toml)
