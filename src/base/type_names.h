/* Spells C++ types in one way, whichever compiler wrote them, so that a function keeps its name between builds. */
#pragma once

/*
 * Returns a new string in which gcc's names for the integer types, such as `long unsigned int`, are replaced by those
 * that clang and the demangler use, such as `unsigned long`.
 */
char *respell_integer_types(const char *text);
