import typescript from "typescript-eslint";

export default typescript.config(typescript.configs.strictTypeChecked, {
  languageOptions: { parserOptions: { project: `${import.meta.dirname}/tsconfig.json` } },
  // Coordinates go into paths as they are.
  rules: { "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }] },
});
