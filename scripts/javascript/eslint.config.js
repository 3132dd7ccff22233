// Paths are from the repository's root, where `make lint` runs.
import js from "@eslint/js";
import globals from "globals";

const DASHBOARD = "server/runwatch_server/dashboard";

/** @param {string} selector @param {string} message */
const forbid = (selector, message) => ({ selector, message });

export default [
  { ignores: [".*/", "build/", "scripts/javascript/api/", `${DASHBOARD}/vendor/`] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: [`${DASHBOARD}/**`], languageOptions: { globals: globals.node } },
  {
    files: [`${DASHBOARD}/**/*.js`],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-syntax": [
        "error",
        forbid("Identifier[name=/^(inner|outer|insertAdjacent)HTML$/]", "Users' text stays text."),
        forbid("TemplateElement[value.raw=/innerHTML/i]", "Users' text stays text."),
        forbid(
          "CallExpression[callee.name=/^(Number|parseFloat)$/] > MemberExpression[property.name=/(Usd|[a-z]Points|PerHour)$/]",
          "Money is never a float; use amount().",
        ),
      ],
    },
  },
];
