import js from "@eslint/js";
import globals from "globals";

const CONTEXT = "fastlymcpd/sandbox/runner/context/*.js";

export default [
  { ignores: [".venv/", ".cache/", "build/", "dist/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["**/*.js"], languageOptions: { sourceType: "commonjs" } },
  { ignores: [CONTEXT], languageOptions: { globals: globals.node } },
  {
    files: ["tests/sandbox/runner/snippets/*.js"],
    languageOptions: { globals: { serviceApi: "readonly", fastly: "readonly" } },
  },
  {
    files: ["fastlymcpd/sandbox/**"],
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector: "Literal[value=/child_process|spawn_sync|process_wrap/], MemberExpression[property.name='execve']",
          message: "A Node child starts no process.",
        },
      ],
    },
  },
  {
    // These run beside the snippet: none of Node's globals exist, and sloppy code would show a callback its caller.
    files: [CONTEXT],
    languageOptions: { globals: { host: "readonly" } },
    rules: { strict: ["error", "global"] },
  },
];
