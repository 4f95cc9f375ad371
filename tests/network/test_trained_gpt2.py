import shutil

import pytest
from tokenizers import Tokenizer

import mx2onnx
from mx2onnx.text.tokenizer_json import compiled
from tests.families.gpt2 import cached_runner, greedy

pytestmark = pytest.mark.network


@pytest.fixture(scope="module")
def bundle(trained_gpt2, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained-gpt2")
    yield trained_gpt2[0].convert_exported(folder)
    shutil.rmtree(folder)


def test_greedy_continuation_is_mxnets(trained_gpt2, bundle):
    net, tokenizer = trained_gpt2[0], compiled(Tokenizer.from_file(trained_gpt2[1]))
    run, texts = cached_runner(bundle), []
    for prompt in ("Monday, Tuesday, Wednesday,", "The best way to learn a language is"):
        ids = [tokenizer.encode(prompt).ids]
        continuation = greedy(run, ids, 20)
        assert continuation == greedy(net.run, ids, 20)
        texts.append(tokenizer.decode(continuation[0]))
    assert texts[0].startswith(" Thursday")  # So the weights are in their right places.


def test_verifies(bundle):
    assert mx2onnx.verify(bundle).passed
