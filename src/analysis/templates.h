/* Names of C++ and Rust functions without their template arguments, which can fill a screen. */
#pragma once

/* A new string, with `stand_in` in place of each outermost `<...>` that follows a word. */
char *replace_templates(const char *name, const char *replacement);
