// From raw text to raw text, with the files that `mx2onnx export` writes. It uses no Node API.

import { Tokenizer } from "@huggingface/tokenizers";
import { InferenceSession, Tensor } from "onnxruntime-web";

/**
 * `model` is the ONNX file's bytes or URL, and `source` and `target` are the parsed tokenizer.json
 * files. Gives a function from sentences to `{ text, score }`s.
 */
export async function openTranslator({ model, source, target }) {
  const session = await InferenceSession.create(model);
  const [encoder, decoder] = [source, target].map(openTokenizer);
  const text = (ids) => (ids.length ? decoder.decode(ids) : ""); // `decode` refuses an empty list.

  return async (lines) => {
    const sources = lines.map((line) => encoder.encode(line).ids);
    const found = sources.length ? await search(session, sources) : [];
    return found.map(({ ids, score }) => ({ text: text(ids), score }));
  };
}

/** The library's own cleaning would undo some of Moses' spaces, as in the French "Oui !". */
export function openTokenizer(json) {
  const config = { clean_up_tokenization_spaces: false, unk_token: json.model.unk_token };
  return new Tokenizer(json, config);
}

/** One call encodes, decodes and searches a whole batch. */
async function search(session, sources) {
  const int64 = (values, shape) => new Tensor("int64", BigInt64Array.from(values, BigInt), shape);
  const sizes = sources.map((source) => source.length);
  const width = Math.max(...sizes);
  const padded = sources.flatMap((source) => [...source, ...Array(width - source.length).fill(0)]);
  const { ids, lengths, scores } = await session.run({
    tokens: int64(padded, [sources.length, width]),
    valid_length: int64(sizes, [sources.length]),
  });
  return sources.map((_, row) => {
    const start = row * ids.dims[1];
    const best = ids.data.subarray(start, start + Number(lengths.data[row]));
    return { ids: Array.from(best, Number), score: scores.data[row] };
  });
}
