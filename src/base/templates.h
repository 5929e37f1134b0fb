/* Removes the template arguments from the names of C++ and Rust functions, where they can fill a screen. */
#pragma once

/* Returns a new string in which `replacement` stands for each outermost `<...>` that directly follows an identifier. */
char *replace_templates(const char *name, const char *replacement);
