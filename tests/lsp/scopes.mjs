// Colours standard input as VS Code would, and prints each token with its innermost scope.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(new URL("../../editors/vscode/", import.meta.url));
const { Registry, INITIAL } = require("vscode-textmate");
const { loadWASM, createOnigScanner, createOnigString } = require("vscode-oniguruma");

await loadWASM(readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")));
const registry = new Registry({
  onigLib: Promise.resolve({ createOnigScanner, createOnigString }),
  loadGrammar: async () => require("./syntaxes/sessc.tmLanguage.json"),
});
const grammar = await registry.loadGrammar("source.sessc");

let stack = INITIAL;
const found = [];
for (const line of readFileSync(0, "utf8").split("\n")) {
  const { tokens, ruleStack } = grammar.tokenizeLine(line, stack);
  found.push(...tokens.map((token) => [line.slice(token.startIndex, token.endIndex), token.scopes.at(-1)]));
  stack = ruleStack;
}
console.log(JSON.stringify(found));
