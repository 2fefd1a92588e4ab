import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

// Each folder of src may import only from itself and the folders before it.
const LAYERS = [
  "lib",
  "schedule",
  "api",
  "rules",
  "controller",
  "kube",
  "archive",
  "memory",
  "handlers",
  "manifests",
  "notices",
  "manager",
  "client",
  "define",
  "testing",
  "dashboard",
  "dev",
  "cli",
];
const PURE = ["schedule", "api", "rules"];

const LITERAL_SPREAD = {
  selector: "ObjectExpression > SpreadElement > ObjectExpression",
  message: "Write these fields out in the outer object.",
};

// A rule for each depth, since "../client/" leads to another layer from src/kube, but not from src/kube/jobs.
const layerRules = LAYERS.flatMap((folder, index) => [1, 2, 3].map((depth) => layerRule(folder, index, depth)));

function layerRule(folder, index, depth) {
  const later = [...LAYERS.slice(index + 1).map((name) => `${name}/`), "index\\.js$"];
  const upward = {
    regex: `^(\\.\\./){${depth}}(${later.join("|")})`,
    message: `src/${folder} may import only from: ${LAYERS.slice(0, index + 1).join(", ")}.`,
  };
  const impure = {
    regex: "^node:(?!crypto$|util$)|/system-clock\\.js$",
    message: `src/${folder} is pure: take what it needs from the world as an argument.`,
  };
  const patterns = PURE.includes(folder) ? [upward, impure] : [upward];
  const files = [`src/${folder}${"/*".repeat(depth)}.{ts,tsx}`];
  return { files, rules: { "no-restricted-imports": ["error", { patterns }] } };
}

// The simulation replays a seed exactly only while these have no clock and no chance of their own.
const determinismRules = {
  files: [...[...PURE, "controller"].map((folder) => `src/${folder}/**`), "src/notices/notifier.ts"],
  rules: {
    "no-restricted-globals": ["error", "performance", "process", "setTimeout", "setInterval"],
    "no-restricted-properties": ["error", { object: "Date", property: "now" }, { object: "Math", property: "random" }],
    "no-restricted-syntax": ["error", LITERAL_SPREAD, "NewExpression[callee.name='Date'][arguments.length=0]"],
  },
};

export default defineConfig(
  { ignores: ["**/dist/"] },
  js.configs.recommended,
  typescript.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ["**/*.cjs"], rules: { "@typescript-eslint/no-require-imports": "off" } },
  {
    files: ["src/**/*.ts"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "no-restricted-syntax": ["error", LITERAL_SPREAD],
    },
  },
  layerRules,
  determinismRules,
  {
    // The dashboard's page runs in a browser, so it takes nothing but types from the rest.
    files: ["src/dashboard/page/*.{ts,tsx}"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { globals: globals.browser, parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/no-restricted-imports": [
        "error",
        {
          patterns: [
            {
              regex: "^(?!\\./|preact)",
              allowTypeImports: true,
              message: "The page may import only Preact and its own files.",
            },
          ],
        },
      ],
    },
  },
);
