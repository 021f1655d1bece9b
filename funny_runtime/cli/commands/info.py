"""`funny info`: verify a model's files and describe the model."""

import click

from funny_runtime.cli import options
from funny_runtime.cli.commands.models import get_output_names
from funny_runtime.cli.console import print_fields, print_json
from funny_runtime.model.directory import CARD_FILENAME, ModelDirectory


@click.command("info")
@options.model_option
@options.json_option
def describe_model(model: str, as_json: bool) -> None:
    """Verify a model's files and describe it. --json prints the complete manifest."""
    directory = ModelDirectory(model)
    directory.verify_files()
    manifest, size = directory.manifest, directory.get_size_bytes()
    if as_json:
        print_json({"path": str(directory.path), "bytes": size, **manifest})
        return
    family = manifest["family"]
    if directory.is_blend:
        family += " of " + " and ".join(member["folder"] for member in manifest["members"])
    # In a tuned model, `dev` holds the cross-validated metrics on the tuning data.
    rmse_name = "cross-validated RMSE" if manifest.get("tunings") else "dev RMSE"
    print_fields(
        {
            "recipe": manifest["recipe"]["name"],
            "about": manifest["recipe"]["description"] or None,
            "family": f"{family}, {manifest['precision']}",
            "size": f"{size / 1e6:.1f} MB",
            rmse_name: manifest.get("dev", {}).get("rmse"),
            "outputs": ", ".join(get_output_names(directory)),
            "limits": "{characters:,} characters, {tokens} tokens".format(**manifest["limits"]),
            "format": manifest["format"],
            "card": directory.path / CARD_FILENAME,
        }
    )
