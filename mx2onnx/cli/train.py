from pathlib import Path
from typing import Annotated, Any

import typer

import mx2onnx
from mx2onnx.cli.options import BundleDir, Trained, pick, shared_flags
from mx2onnx.cli.output import say
from mx2onnx.errors import InputError, plural

_FORMS = {
    "epoch": "epoch {:.2f}",
    "lr": "lr {:.2e}",
    "ms_per_batch": "{:.0f} ms/batch",
    "loss": "loss {:.3f}",
    "perplexity": "perplexity {:.6g}",
    "valid_loss": "validation loss {:.3f}",
    "valid_perplexity": "perplexity {:.6g}",
    "best_step": "best at step {}",
}


def _option(text: str, metavar: str | None = None, *flags: str) -> Any:
    return typer.Option(*flags, help=text, metavar=metavar)


@shared_flags("encoding", "src_lang", "tgt_lang", "threads", "device", "ignore_verdict")
def train(
    bundle: BundleDir,
    output: Annotated[Path | None, _option("The new bundle.", "OUT", "--output", "-o")] = None,
    source: Annotated[Path | None, _option("A translator's sentences.", "FILE")] = None,
    target: Annotated[Path | None, _option("Translations or labels, line by line.", "FILE")] = None,
    text: Annotated[Path | None, _option("For BERT or a language model.", "FILE")] = None,
    valid_source: Annotated[Path | None, _option("To evaluate on.", "FILE")] = None,
    valid_target: Annotated[Path | None, _option("To evaluate on.", "FILE")] = None,
    valid_text: Annotated[Path | None, _option("To evaluate on.", "FILE")] = None,
    pretokenized: Annotated[
        bool | None, _option("Read the vocabulary's own tokens.", None, "--pretokenized")
    ] = None,
    vocab: Annotated[Path | None, _option("A language model's, in JSON.", "FILE")] = None,
    batch_tokens: Annotated[int | None, _option("Of a translator; by default 2048.")] = None,
    batch_size: Annotated[int | None, _option("By default 20, or 8 for BERT.")] = None,
    bptt: Annotated[int | None, _option("A language model's window; by default 35.")] = None,
    steps: Annotated[int, _option("Updates of the weights.")] = 1000,
    patience: Annotated[
        int | None, _option("Stop after this many validations without a better loss.", "N")
    ] = None,
    optimizer: Annotated[str, _option("How to update.", "adam|adamw|sgd")] = "adam",
    lr: Annotated[float | None, _option("By default 1e-5; 0.01 with SGD.")] = None,
    momentum: Annotated[float | None, _option("Of SGD; by default 0.")] = None,
    weight_decay: Annotated[float | None, _option("By default 0; 0.01 with AdamW.")] = None,
    warmup: Annotated[int, _option("Steps over which the learning rate rises.")] = 20,
    decay: Annotated[
        str, _option("Of the learning rate.", "none|linear|cosine|inverse-sqrt")
    ] = "none",
    clip_norm: Annotated[float, _option("The most that all gradients may be; 0 is off.")] = 1.0,
    accumulate: Annotated[int, _option("Batches for each step.")] = 1,
    label_smoothing: Annotated[float | None, _option("By default 0; 0.1 for a translator.")] = None,
    dropout: Annotated[float | None, _option("A rate in the place of the model's own.")] = None,
    train: Trained = None,
    seed: Annotated[int, _option("For dropout, masked words and the order of batches.")] = 0,
    checkpoint_every: Annotated[int, _option("Steps between checkpoints and evaluations.")] = 100,
    log_every: Annotated[int, _option("Steps between lines of progress.")] = 10,
    resume: Annotated[bool, _option("Go on from OUT's checkpoint.", None, "--resume")] = False,
    force: Annotated[bool, _option("Replace a bundle or a run in OUT.", None, "--force")] = False,
    perf: Annotated[
        int | None,
        typer.Option(help="Only time this many steps on generated data.", metavar="N", min=1),
    ] = None,
    **flags: Any,
) -> None:
    """Fine-tune a translator, BERT or a transformer language model.

    \b
    Examples:
      mx2onnx train my-model-onnx -o tuned-onnx --source news.en --target news.de
      mx2onnx train bert-onnx -o tuned-onnx --text papers.txt --steps 500
      mx2onnx train classifier-onnx -o tuned-onnx --text reviews.txt --target labels.txt
      mx2onnx train my-model-onnx --perf 10
    """
    given = locals() | flags  # Most of them are the fields of `Recipe`.
    import dataclasses

    from mx2onnx.bundle import Bundle
    from mx2onnx.training.recipe import Recipe
    from mx2onnx.training.run import time_batches
    from mx2onnx.training.trained_bundle import TRAINED_STEP

    recipe = Recipe(**{field.name: given[field.name] for field in dataclasses.fields(Recipe)})
    if perf is not None:
        seconds, samples = time_batches(bundle, recipe, perf, flags["ignore_verdict"])
        say(f"{seconds * 1000:,.1f} ms/batch of {samples}: {samples / seconds:,.1f} samples/s")
        return
    if output is None:
        raise InputError("name a folder for the trained bundle with -o.")

    reached = []

    def show(record: dict[str, float]) -> None:
        reached.append(record["step"])
        say(f"step {record['step']:>{len(str(steps))}}/{steps} | {_progress(record)}")

    keywords = vars(recipe) | pick(given, ("resume", "force", "ignore_verdict"))
    mx2onnx.train(bundle, output, on_record=show, **keywords)
    if patience and steps not in reached:
        say(f"Stopped, since the last {plural(patience, 'validation')} had no better loss.")
    if not (valid_source or valid_text):
        say(f"Wrote {output}, with the weights of step {steps}.")
    elif step := Bundle.open(output).manifest.settings[TRAINED_STEP]:
        say(f"Wrote {output}, with the weights of step {step}, whose validation loss is the best.")
    else:
        say(
            f"Wrote {output}, with the starting weights, of step 0: training never lowered the "
            "validation loss. Try more text, a lower --lr or a lower --checkpoint-every."
        )


def _progress(record: dict[str, float]) -> str:
    return " | ".join(form.format(record[key]) for key, form in _FORMS.items() if key in record)
