import { createRequire } from "node:module";
import { resolve } from "node:path";

// `scripts/setup test` installs the linters there, so the repository needs no node_modules.
const tools = createRequire(resolve(process.env.WARPGLASS_TEST_TOOLS ?? "target/tools", "web/index.js"));

export default [
  tools("@eslint/js").configs.recommended,
  {
    rules: {
      // tsc finds unknown names, and knows those of browsers.
      "no-undef": "off",
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
];
