import js from "@eslint/js";
import globals from "globals";

export default [
    js.configs.recommended,
    {
        languageOptions: { ecmaVersion: 2022, sourceType: "script", globals: globals.browser },
        rules: {
            "eqeqeq": "error",
            "max-len": ["error", { code: 100 }],
            "no-eval": "error",
            "no-implied-eval": "error",
            "no-new-func": "error",
            "no-shadow": "error",
            "no-var": "error",
            "prefer-const": "error",
            "semi": "error",
            // Names come from profiled programs, so nothing may be parsed as markup.
            "no-restricted-properties": [
                "error",
                ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map(property => ({ property })),
            ],
        },
    },
    { files: ["src/fleet/explorer/**"], languageOptions: { sourceType: "module" } },
];
