/* Frames of languages and their runtimes, for the stacks of builder.h. Each ends in ";", so they can be concatenated.
 */
#pragma once

#include "tests/support/builder.h"

#define IN_MODULE(name, module) name BUILDER_IN module ";"
#define IN_SOURCE(name, module, file) name BUILDER_IN module BUILDER_IN file ";"

#define PYTHON(name, file) IN_SOURCE(name, "[python]", file)
#define JAVA(name, file) IN_SOURCE(name, "[java]", file)
#define JAVASCRIPT(name, file) IN_SOURCE(name, "[javascript]", file)

#define CPYTHON(name) IN_MODULE(name, "/usr/bin/python3.11[python]")
#define HOTSPOT(name) IN_MODULE(name, "/usr/lib/jvm/lib/server/libjvm.so[java]")
#define NODE(name) IN_MODULE(name, "/usr/bin/node[javascript]")
#define LIBC(name) IN_MODULE(name, "/usr/lib/x86_64-linux-gnu/libc.so.6")

#define EVAL CPYTHON("_PyEval_EvalFrameDefault")
#define PYTHON_START CPYTHON("_start") LIBC("__libc_start_main") LIBC("libc.so.6+0x27249") CPYTHON("Py_BytesMain") EVAL
