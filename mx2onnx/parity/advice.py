"""What a user can do about a bundle that is not proved, in words and as arguments."""

from typing import NamedTuple

from mx2onnx.bundle import Bundle
from mx2onnx.errors import Give, argument, call

_INPUTS = Give("inputs", "X.npz", to="verify")
_OUTPUTS = Give("outputs", "Y.npz", to="verify")


class Advice(NamedTuple):
    text: str = ""
    remedies: tuple[Give, ...] = ()  # To add to `verify`, all together.


USE_MXNET = Advice("Verify where MXNet and the original model are.")
RECORD_MORE = Advice(
    "Record more inputs, such as those that the model is unsure of, or verify where MXNet is.",
    (_INPUTS, _OUTPUTS),
)


def give_real_inputs() -> Advice:
    return Advice(f"Give real inputs with {_INPUTS}.", (_INPUTS,))


def record_outputs(bundle: Bundle) -> Advice:
    command = call("verify", str(bundle.folder), inputs=_INPUTS.value, outputs=_OUTPUTS.value)
    text = f"You can also compare with outputs recorded on the old system: {command}."
    return Advice(text, (_INPUTS, _OUTPUTS))


def expect_translations() -> Advice:
    text = (
        "You can also check its translations: give a text and the old system's translation of it "
        f"with {argument('expect', to='verify')}."
    )
    return Advice(text, (Give("expect", to="verify"),))


def fix_size() -> Advice:
    text = (
        f"Fix it at that with {argument('fix_sizes', True, to='verify')}, or give the sizes that "
        f"you need with {argument('inputs', to='convert')}."
    )
    return Advice(text, (Give("fix_sizes", True, to="verify"),))
