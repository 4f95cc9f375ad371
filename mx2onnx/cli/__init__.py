"""The command line. A command parses, calls and prints; it imports late to start fast."""

import gc
import io
import sys
import warnings
from typing import Annotated

import typer

from mx2onnx import progress
from mx2onnx.cli import (
    convert,
    export,
    grad,
    inspect,
    learn_bpe,
    migrate,
    optimize,
    run,
    score,
    shortlist,
    train,
    translate,
    tune,
    verify,
)
from mx2onnx.cli.exit_status import Interruption, drop_unwritable_output, exit_status
from mx2onnx.cli.family_flags import WithFamilyFlags
from mx2onnx.cli.output import say, show_warning
from mx2onnx.errors import Mx2onnxWarning, naming_flags_of
from mx2onnx.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(cls=WithFamilyFlags)(convert.convert)
for command in (
    verify.verify,
    migrate.migrate,
    inspect.inspect,
    translate.translate,
    score.score,
    shortlist.shortlist,
    run.run,
    optimize.optimize,
    tune.tune,
    export.export,
    grad.grad,
    train.train,
    learn_bpe.learn_bpe,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"mx2onnx {__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Convert MXNet models to ONNX, prove that nothing changed, and run them.

    \b
    Examples:
      mx2onnx convert transformer_en_de_512
      mx2onnx convert resnet-symbol.json --input 'data:float32[batch,3,224,224]'
      mx2onnx translate transformer_en_de_512-onnx -i news.en -o news.de

    Exit status: 0 done, 1 a comparison failed, 2 bad input or usage.
    """
    context.with_resource(naming_flags_of(context.invoked_subcommand))


def main(arguments: list[str] | None = None) -> None:
    """Without `arguments`, this is the whole process, and takes over its signals."""
    interruption = Interruption()
    if arguments is None:
        interruption.watch()
        gc.set_threshold(100_000)  # A graph's objects last, and searching them doubles the time.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A model's names may not fit the terminal's set.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(), progress.shown():
        warnings.simplefilter("default", Mx2onnxWarning)
        warnings.showwarning = show_warning
        status = exit_status(lambda: app(arguments, prog_name="mx2onnx"), interruption)
    if arguments is None:
        interruption.release()
    drop_unwritable_output()
    sys.exit(status)
