from pathlib import Path
from typing import Annotated

import typer

import mx2onnx
from mx2onnx.cli.inspect import show_signature
from mx2onnx.cli.options import (
    Bgr,
    CutAt,
    Filter,
    ImageSize,
    Inputs,
    Mean,
    Params,
    Plugins,
    Resize,
    Std,
)
from mx2onnx.cli.output import require_harmless, say, write_json
from mx2onnx.cli.verify import show_report, show_settings
from mx2onnx.errors import InputError, NoReferenceError


def convert(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="A zoo name, a symbol file, a checkpoint prefix, a .params file, a folder, "
            "or a tar or zip archive.",
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The bundle; by default NAME-onnx.")
    ] = None,
    params: Params = None,
    inputs: Inputs = None,
    cut_at: CutAt = None,
    plugins: Plugins = None,
    block: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:FUNCTION", help="Builds the block for a .params file."),
    ] = None,
    classes: Annotated[
        int | None, typer.Option(help="Of a zoo model; by default read from its weights.")
    ] = None,
    vocab: Annotated[Path | None, typer.Option(help="The (source) vocabulary.")] = None,
    tgt_vocab: Annotated[Path | None, typer.Option(help="A separate target vocabulary.")] = None,
    bpe: Annotated[Path | None, typer.Option(help="subword-nmt's BPE codes.")] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The classes' names, one a line.")
    ] = None,
    log: Annotated[
        Path | None, typer.Option(help="The training log; by default that beside the weights.")
    ] = None,
    heads: Annotated[
        int | None, typer.Option(help="Attention heads; by default read from the weights.")
    ] = None,
    scaled: Annotated[
        bool | None, typer.Option(help="Whether attention is scaled; by default read.")
    ] = None,
    residual: Annotated[
        bool | None, typer.Option(help="A translator's use_residual; by default read.")
    ] = None,
    scale_embed: Annotated[
        bool | None, typer.Option(help="A translator's scale_embed; by default read.")
    ] = None,
    activation: Annotated[
        str | None, typer.Option(metavar="gelu|approx_gelu|relu", help="BERT's; by default read.")
    ] = None,
    epsilon: Annotated[float | None, typer.Option(help="Of BERT's LayerNorm.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Which of the zoo's weights.")] = None,
    random_weights: Annotated[
        bool, typer.Option("--random-weights", help="Seeded weights instead of the zoo's.")
    ] = False,
    token_dtype: Annotated[
        str | None, typer.Option(metavar="int64|float32", help="float32 is MXNet's convention.")
    ] = None,
    src_lang: Annotated[str | None, typer.Option(help="A translator's; by default read.")] = None,
    tgt_lang: Annotated[str | None, typer.Option(help="A translator's; by default read.")] = None,
    lowercase: Annotated[
        bool | None, typer.Option(help="Whether text is put in lower case; by default read.")
    ] = None,
    split_hyphens: Annotated[
        bool | None, typer.Option(help="Whether Moses wrote @-@; by default read.")
    ] = None,
    strip_accents: Annotated[
        bool | None, typer.Option(help="For cased BERT fine-tuned under GluonNLP 0.9 or 0.10.")
    ] = None,
    max_length: Annotated[
        int | None, typer.Option(help="The tokens that BERT was fine-tuned to read at once.")
    ] = None,
    squad_version: Annotated[
        int | None, typer.Option(metavar="1|2", help="2 if the model may give no answer.")
    ] = None,
    null_threshold: Annotated[
        float | None, typer.Option(help="SQuAD 2's null_score_diff_threshold.")
    ] = None,
    doc_stride: Annotated[int | None, typer.Option(help="SQuAD's, between windows.")] = None,
    max_query_length: Annotated[int | None, typer.Option(help="SQuAD's, in tokens.")] = None,
    max_answer_length: Annotated[int | None, typer.Option(help="SQuAD's, in tokens.")] = None,
    mean: Mean = None,
    std: Std = None,
    bgr: Bgr = None,
    size: ImageSize = None,
    resize: Resize = None,
    filter: Filter = None,
    opset: Annotated[int, typer.Option(help="ONNX's operator set, from 18 to 21.")] = 18,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing bundle.")] = False,
    verify: Annotated[bool, typer.Option(help="Compare the result with MXNet.")] = True,
    require_proof: Annotated[
        bool, typer.Option("--require-proof", help="Exit with 2 if it could not be proved.")
    ] = False,
    json: Annotated[Path | None, typer.Option(help="Also write the report here.")] = None,
) -> None:
    """Write a model as a bundle of ONNX graphs, then verify it.

    \b
    Examples:
      mx2onnx convert transformer_en_de_512
      mx2onnx convert my-model/ -o my-model-onnx
      mx2onnx convert resnet-symbol.json --input 'data:float32[batch,3,224,224]'
    """
    from mx2onnx.bundle import Bundle
    from mx2onnx.parity.report import Report

    if require_proof and not verify:
        raise InputError("--require-proof and --no-verify contradict each other. Give one.")
    require_harmless(json, None, Path(model), params, vocab, tgt_vocab, bpe, labels, log)
    folder = mx2onnx.convert(
        model,
        output,
        params=params,
        inputs=inputs or (),
        cut_at=cut_at or (),
        block=block,
        classes=classes,
        vocab=vocab,
        tgt_vocab=tgt_vocab,
        bpe=bpe,
        labels=labels,
        log=log,
        heads=heads,
        scaled=scaled,
        residual=residual,
        scale_embed=scale_embed,
        activation=activation,
        epsilon=epsilon,
        dataset=dataset,
        random_weights=random_weights,
        token_dtype=token_dtype,
        src_lang=src_lang,
        tgt_lang=tgt_lang,
        lowercase=lowercase,
        split_hyphens=split_hyphens,
        strip_accents=strip_accents,
        max_length=max_length,
        squad_version=squad_version,
        null_threshold=null_threshold,
        doc_stride=doc_stride,
        max_query_length=max_query_length,
        max_answer_length=max_answer_length,
        mean=mean,
        std=std,
        bgr=bgr,
        size=size,
        resize=resize,
        filter=filter,
        opset=opset,
        force=force,
    )
    bundle = Bundle.open(folder)
    written = sum(path.stat().st_size for path in folder.iterdir() if path.is_file())
    say(f"Wrote {folder} ({written / 1e6:.1f} MB): {', '.join(bundle.manifest.pieces)}")
    require_harmless(json, folder, *(folder / s.path for s in bundle.manifest.sources.values()))
    report = Report.of(bundle, unproved="verification was turned off.")
    try:
        report = mx2onnx.verify(folder) if verify else report
    except NoReferenceError as error:
        report = error.report
    if json is not None:
        write_json(json, report.to_json())
    if len(bundle.manifest.pieces) == 1:
        show_signature(Bundle.open(folder).piece())  # Verification may have fixed a size.
    if report.unproved:
        show_settings(report.assumptions)
        say(f"Not verified (not proved): {report.unproved}" if verify else "Not verified.")
    else:
        show_report(report)
    if status := {"failed": 1, "not proved": 2 * require_proof}.get(report.verdict):
        raise typer.Exit(status)
