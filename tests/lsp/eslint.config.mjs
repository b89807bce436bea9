import typescript from "typescript-eslint";

export default typescript.config(typescript.configs.strictTypeChecked, {
  languageOptions: { parserOptions: { project: `${import.meta.dirname}/../../editors/vscode/tsconfig.json` } },
});
