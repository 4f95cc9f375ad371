// All that a client adds to an exported translator: from words to ids, and back.
// It uses no Node API. Text must be tokenised as for training, with spaces between words.

import { InferenceSession, Tensor } from "onnxruntime-web";

const END = "</w>";

/** `model` is the ONNX file's bytes or URL. Gives a function from lines to `{ text, score }`s. */
export async function openTranslator({ model, sourceVocab, targetVocab, codes }) {
  const session = await InferenceSession.create(model);
  const segment = codes ? segmenter(codes) : (word) => [word];
  const known = new Map(Object.entries(sourceVocab.token_to_idx));
  const eos = known.get(sourceVocab.identifiers_to_tokens.eos_token);

  function id(piece) {
    const found = known.get(piece) ?? known.get(sourceVocab.unknown_token);
    if (found === undefined) throw new Error(`"${piece}" is not in the vocabulary`);
    return found;
  }

  function text(ids) {
    const pieces = ids.map((id) => targetVocab.idx_to_token[id]).join(" ");
    return codes ? pieces.replace(/@@( |$)/g, "") : pieces;
  }

  return async (lines) => {
    const words = lines.map((line) => line.match(/\S+/g));
    const sources = words.filter(Boolean).map((each) => [...each.flatMap(segment).map(id), eos]);
    const found = sources.length ? await search(session, sources) : [];
    return words
      .map((each) => (each ? found.shift() : { ids: [], score: 0 }))
      .map(({ ids, score }) => ({ text: text(ids), score }));
  };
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

/** Byte pair encoding: neighbours are merged, in the order of `codes`, until none can be. */
function segmenter(codes) {
  const merges = codes.trimEnd().split(/\r?\n/);
  const header = merges[0].startsWith("#version:") ? merges.shift() : "";
  // Reversed, so that the first of two equal lines counts.
  const ranks = new Map(merges.map((pair, rank) => [pair, rank]).reverse());

  return (word) => {
    const pieces = [...word];
    pieces.push(header.endsWith("0.2") ? pieces.pop() + END : END);
    const rank = (at) => ranks.get(`${pieces[at]} ${pieces[at + 1]}`) ?? Infinity;
    for (;;) {
      const best = Math.min(...pieces.slice(1).map((_, at) => rank(at)));
      if (best === Infinity) break;
      for (let at = 0; at + 1 < pieces.length; at++) {
        if (rank(at) === best) pieces.splice(at, 2, pieces[at] + pieces[at + 1]);
      }
    }
    const bare = [...pieces.slice(0, -1), pieces.at(-1).slice(0, -END.length)].filter(Boolean);
    return bare.map((piece, at) => (at + 1 < bare.length ? `${piece}@@` : piece));
  };
}
