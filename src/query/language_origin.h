/* Whose code a function of Python, Java or JavaScript is. Its source file decides, or for Java its package. */
#pragma once

#include "model/catalog.h"

enum language_origin {
	LANGUAGE_CODE_OWN,
	/* The application's too, but it only starts the program, as a script in bin/ or a module's top level does. */
	LANGUAGE_CODE_LAUNCHER,
	/* A package that pip or npm has installed, and that may be the application itself. */
	LANGUAGE_CODE_INSTALLED,
	/* A well-known framework or library. */
	LANGUAGE_CODE_FRAMEWORK,
	/* The standard library, and the stubs and states of the runtime. */
	LANGUAGE_CODE_STANDARD,
};

/* The function must be in the module of a language (function_language.h). */
enum language_origin language_origin_of(const struct catalog *catalog, function_id id);

/* Whether the ELF file is an extension module or a native library that comes with CPython or the JDK. */
bool is_standard_extension(const char *path);

/* Whether pip or npm has installed the file. */
bool is_in_installed_package(const char *path);
