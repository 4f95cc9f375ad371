import dataclasses
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

import mx2onnx
from mx2onnx import progress
from mx2onnx.cli.options import (
    RUNNING,
    TOKENIZING,
    Alpha,
    BundleDir,
    Encoding,
    SourceText,
    TextOutput,
    shared_flags,
)
from mx2onnx.cli.output import require_safe_output, write_lines


@shared_flags(*TOKENIZING, "bpe", *RUNNING)
def score(
    bundle: BundleDir,
    source: SourceText,
    target: Annotated[Path, typer.Option(metavar="FILE", help="Their translations.")],
    output: TextOutput = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Write one JSON object a line, token by token.")
    ] = False,
    alpha: Alpha = None,
    batch_size: Annotated[int | None, typer.Option(help="Sentences scored together.")] = None,
    encoding: Encoding = None,
    **flags: Any,
) -> None:
    """Write the log probability of each given translation.

    \b
    Examples:
      mx2onnx score my-model-onnx --source news.en --target news.de
      mx2onnx score my-model-onnx --source news.en --target news.de --json
    """
    from mx2onnx.text.lines import count_lines, read_lines

    require_safe_output(output, bundle, source, target, flags["bpe"])
    total = count_lines([source, target], encoding)
    translator = mx2onnx.Translator(bundle, **flags)
    texts = read_lines(source, encoding), read_lines(target, encoding)
    scores: Iterable[mx2onnx.Score]
    scores = translator.stream_scores(*texts, alpha=alpha, batch_size=batch_size)
    if output is not None or not sys.stdout.isatty():
        scores = progress.track(scores, "line", total)
    write_lines(output, (_json(each) if as_json else f"{each.log_prob:.6f}" for each in scores))


def _json(result: "mx2onnx.Score") -> str:
    return json.dumps(dataclasses.asdict(result), ensure_ascii=False)
