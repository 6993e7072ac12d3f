import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["load.js"], languageOptions: { globals: { __ENV: "readonly" } } },
  { files: ["provider.mjs"], languageOptions: { globals: globals.node } },
  { files: ["dashboard/*.js"], languageOptions: { globals: globals.browser } },
];
