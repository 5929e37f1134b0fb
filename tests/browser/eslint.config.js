import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc already checks for undefined names, and knows the browser's globals.
      "no-undef": "off",
      eqeqeq: "error",
      "max-len": ["error", 120],
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Text from a recording must stay text.",
        })),
      ],
    },
  },
];
