// Translates standard input, a sentence a line, with a file from `mx2onnx export`.
//
//   echo 'three hundred and forty-two' | node translate.mjs numbers.onnx

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { openTranslator } from "./translator.mjs";

const BATCH_SIZE = 16;

async function main(file) {
  if (!file?.toLowerCase().endsWith(".onnx")) {
    throw new Error("usage: node translate.mjs FILE.onnx < TEXT");
  }
  const tokenizer = (side) =>
    JSON.parse(readFileSync(`${file.slice(0, -"onnx".length)}${side}.tokenizer.json`, "utf8"));
  const translate = await openTranslator({
    model: readFileSync(file),
    source: tokenizer("source"),
    target: tokenizer("target"),
  });
  const lines = [];
  for await (const line of createInterface({ input: process.stdin, crlfDelay: Infinity })) {
    lines.push(line);
  }
  while (lines.length) {
    for (const { text } of await translate(lines.splice(0, BATCH_SIZE))) console.log(text);
  }
}

main(process.argv[2]).catch((error) => {
  console.error(error.message ?? error);
  process.exitCode = 2;
});
