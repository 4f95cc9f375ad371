import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

import mx2onnx
from mx2onnx import progress
from mx2onnx.cli.options import (
    TOKENIZING,
    Alpha,
    Beam,
    BundleDir,
    Encoding,
    MaxLength,
    TextOutput,
    shared_flags,
)
from mx2onnx.cli.output import require_safe_output, write_lines


@shared_flags(*TOKENIZING, "bpe", "threads", "device", "tuning_dir", "ignore_verdict")
def translate(
    bundle: BundleDir,
    source: Annotated[
        Path | None, typer.Option("--input", "-i", help="By default standard input.")
    ] = None,
    output: TextOutput = None,
    beam: Beam = None,
    alpha: Alpha = None,
    max_length: MaxLength = None,
    batch_size: Annotated[int | None, typer.Option(help="Sentences decoded together.")] = None,
    split: Annotated[
        bool, typer.Option(help="Translate a line of raw text sentence by sentence.")
    ] = True,
    encoding: Encoding = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Write one JSON object a line, with the score.")
    ] = False,
    n_best: Annotated[
        int, typer.Option(metavar="N", help="Keep so many of the beam. Above 1 it implies --json.")
    ] = 1,
    prefixes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For each line, how its translation starts.")
    ] = None,
    no_repeat_ngram: Annotated[
        int, typer.Option(metavar="N", help="Let no run of N tokens come twice.")
    ] = 0,
    no_unk: Annotated[
        bool, typer.Option("--no-unk", help="Never write the unknown token.")
    ] = False,
    shortlist: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A vocabulary map or lexicon: faster, but scores change."
        ),
    ] = None,
    precision: Annotated[
        str, typer.Option(metavar="float32|float16|int8", help="The type of the weights.")
    ] = "float32",
    engine: Annotated[
        str | None, typer.Option(metavar="static|dynamic", help="By default static on CUDA.")
    ] = None,
    **flags: Any,
) -> None:
    """Translate text, with one output line for each input line.

    \b
    Examples:
      mx2onnx translate my-model-onnx -i news.en -o news.de
      echo 'A dog runs.' | mx2onnx translate my-model-onnx --json
    """
    from mx2onnx.text.lines import count_lines, read_lines
    from mx2onnx.translation.rules import SearchOptions

    options = SearchOptions.given(
        beam=beam,
        alpha=alpha,
        max_length=max_length,
        n_best=n_best,
        no_repeat_ngram=no_repeat_ngram,
        no_unk=no_unk,
    )
    is_file = source is not None and source.is_file()
    require_safe_output(output, bundle, source, flags["bpe"], prefixes, shortlist)
    total = count_lines([source, prefixes], encoding)
    translator = mx2onnx.Translator(bundle, precision, engine=engine, shortlist=shortlist, **flags)
    lines = read_lines(source, encoding)
    is_redirected_file = source is None and sys.stdin.seekable() and not sys.stdin.isatty()
    live = not (is_file or is_redirected_file)
    results: Iterable[mx2onnx.Translation]
    starts = read_lines(prefixes, encoding) if prefixes else None
    results = translator.stream(
        lines, options, batch_size=batch_size, live=live, prefixes=starts, split=split
    )
    if is_file and (output is not None or not sys.stdout.isatty()):
        results = progress.track(results, "line", total)
    write_lines(output, (_json(each) if as_json or n_best > 1 else each.text for each in results))


def _json(result: "mx2onnx.Translation") -> str:
    alternatives = [
        {"text": each.text, "ids": each.ids, "score": each.score} for each in result.alternatives
    ]
    record = {"text": result.text, "score": result.score, "truncated": result.truncated}
    return json.dumps(record | {"alternatives": alternatives}, ensure_ascii=False)
