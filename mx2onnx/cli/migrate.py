from pathlib import Path
from typing import Annotated

import typer

import mx2onnx
from mx2onnx.cli.flags_file import read_flags
from mx2onnx.cli.output import say, show_table


def migrate(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A tree or an archive of models; only read.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="For the bundles and the reports.")
    ],
    flags: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Lines of a model's path in FOLDER, and its flags."),
    ] = None,
    jobs: Annotated[int, typer.Option(metavar="N", help="Models to convert at a time.")] = 1,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="For each model.")] = 1800,
    memory_limit: Annotated[
        float | None,
        typer.Option(metavar="GB", help="For each model; by default the jobs share 3/4 of all."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Also redo what is unchanged.")] = False,
    ignore_verdict: Annotated[
        bool, typer.Option("--ignore-verdict", help="Disregard a later `verify` that FAILED.")
    ] = False,
) -> None:
    """Convert and prove every model in a tree, and write report.html and report.json.

    Run it again to go on where it was stopped. It exits with 1 unless every model passed.

    \b
    Examples:
      mx2onnx migrate models/ -o migrated --jobs 4
      echo 'translators/en-de --heads 8' > flags.txt
      mx2onnx migrate models/ -o migrated --flags flags.txt
    """
    from mx2onnx.commands.migrate.advice import abridged

    migration = mx2onnx.migrate(
        folder,
        output,
        options=read_flags(flags) if flags else None,
        jobs=jobs,
        time_limit=time_limit,
        memory_limit=memory_limit,
        force=force,
        ignore_verdict=ignore_verdict,
    )
    for entry in migration.models:
        if entry.verdict != "passed":
            say(f"\n{entry.name}: {entry.verdict}")
            say(_indented(abridged(entry.reason or "")))
            say(_indented("Next: " + entry.next_step.replace("\n", "\n  ")))
    if missing := migration.missing_operators:
        say()
        show_table(["missing operator", "models"], [(op, len(n)) for op, n in missing.items()])
    say(f"\nWrote {output / 'report.html'} and {output / 'report.json'}")
    say(migration.summary)
    if not migration.passed:
        raise typer.Exit(1)


def _indented(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")
