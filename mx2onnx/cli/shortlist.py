from pathlib import Path
from typing import Annotated, Any

import typer

import mx2onnx
from mx2onnx.cli.options import TOKENIZING, BundleDir, SourceText, shared_flags
from mx2onnx.cli.output import say
from mx2onnx.errors import plural


@shared_flags(*TOKENIZING, "bpe", "encoding", "precision", "threads", "device", "ignore_verdict")
def shortlist(
    bundle: BundleDir,
    source: SourceText,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The shortlist.")],
    target: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Translations; by default the model's own.")
    ] = None,
    per_token: Annotated[
        int, typer.Option(metavar="N", help="Target tokens for each source token.")
    ] = 100,
    always: Annotated[
        int, typer.Option(metavar="N", help="The most frequent tokens, which any line may use.")
    ] = 500,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing shortlist.")] = False,
    **flags: Any,
) -> None:
    """Learn which target tokens a source token can lead to.

    \b
    Examples:
      mx2onnx shortlist my-model-onnx --source train.en -o vmap.txt
      mx2onnx translate my-model-onnx --shortlist vmap.txt -i news.en
    """
    learnt = mx2onnx.shortlist(
        bundle,
        source,
        output,
        target=target,
        per_token=per_token,
        always=always,
        force=force,
        **flags,
    )
    say(f"Wrote {learnt.path}, from {plural(learnt.lines, 'line')}.")
    say(f"The text has {learnt.seen:,} of the {learnt.source_tokens:,} source tokens.")
    say("A shortlist changes scores, and some translations. Compare them on text of your own.")
