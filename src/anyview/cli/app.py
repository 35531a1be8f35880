"""The commands, and how their failures become exit statuses."""

import io
import sys
from typing import Annotated

import typer

from anyview.cli import attack, patch, printing, robust, study
from anyview.errors import InputError

app = typer.Typer(
    help="Adversarial images and 3D objects that hold from any view.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version  # slow to import, and --help must not wait

        print("anyview", version("anyview"))
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


app.command()(robust.demo)
app.command()(robust.image)
app.command("object")(robust.object_)
app.command()(patch.patch)
app.command()(attack.attack)
app.command()(robust.evaluate)
app.command("print")(printing.print_)
app.command()(printing.photos)
app.command()(printing.chart)
app.command()(printing.calibrate)
app.command()(study.study)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # for names outside its encoding
    try:
        app(arguments, prog_name="anyview")
    except InputError as error:
        print(f"anyview: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # even asking whether a path exists fails in a closed folder
        if error.filename is None:
            raise
        message = f"Cannot use {error.filename}: {error.strerror}. Check the path."
        print(f"anyview: {message}", file=sys.stderr)
        sys.exit(2)
