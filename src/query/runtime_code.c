#include "query/runtime_code.h"

#include "base/text.h"
#include "query/patterns.h"

/* Each list holds shell patterns. */
struct runtime_patterns {
	/* The names of the runtime's own ELF files, including its launchers. */
	const char *const *own_files;
	/* Whether the file that implements the runtime holds other libraries too, even if no program embeds it. */
	bool bundles_libraries;
	/* The interpreter's functions and source files. The symbol table gives a static function a bare file name. */
	const char *const *names;
	const char *const *source_files;
};

static const struct runtime_patterns RUNTIMES[LANGUAGE_END] = {
	[LANGUAGE_PYTHON] = {
		.own_files = PATTERNS("python", "python[0-9]*", "platform-python*", "libpython[0-9]*"),
		.names = PATTERNS("Py[A-Z_]*", "_Py*", "pymain_*", "pyrun_*", "run_mod", "run_eval_code_obj",
		                  "cfunction_*", "method_vectorcall*", "function_code_fastcall", "slot_tp_*",
		                  "gen_send_ex*", "gen_iternext", "builtin_exec*", "type_call", "take_gil", "drop_gil",
		                  "pythread_wrapper", "_TAIL_CALL_*"),
		.source_files = PATTERNS("*Python/*.[ch]", "*Objects/*.[ch]", "*Parser/*.[ch]", "*Include/*.h",
		                         "*/include/python3*/*.h", "*[Pp]ython*/Modules/*.[ch]", "Modules/*.[ch]",
		                         "./Modules/*.[ch]", "../Modules/*.[ch]", "*object.c", "ceval*.c",
		                         "bltinmodule.c", "gcmodule.c", "obmalloc.c", "pythonrun.c", "_threadmodule.c"),
	},
	[LANGUAGE_JAVA] = {
		.own_files = PATTERNS("libjvm.so", "libjli.so", "java"),
		.names = PATTERNS("JVM_*", "jni_*", "Unsafe_*", "JavaCalls::*", "JavaThread::*", "Thread::call_run",
		                  "thread_native_entry", "thread_entry", "InterpreterRuntime::*", "SharedRuntime::*",
		                  "OptoRuntime::*", "Runtime1::*", "ObjectMonitor::*", "ObjectSynchronizer::*",
		                  "Safepoint*::*", "Reflection::*"),
		.source_files = PATTERNS("*/src/hotspot/*"),
	},
	[LANGUAGE_JAVASCRIPT] = {
		.own_files = PATTERNS("node", "nodejs", "node[0-9]*", "node-[0-9]*", "libnode.so*"),
		.bundles_libraries = true,
		.names = PATTERNS("Builtins_*", "v8::*", "*thunk to v8::*", "v8_inspector::*", "cppgc::*", "heap::base::*",
		                  "unibrow::*", "PushAllRegistersAndIterateStack", "v8_Default_embedded_blob_*",
		                  /* Node's way into JavaScript. */
		                  "node::InternalCallbackScope::*", "node::InternalMakeCallback", "node::MakeCallback",
		                  "node::AsyncWrap::MakeCallback"),
		.source_files = PATTERNS("*/v8/src/*", "*/v8/include/*"),
	},
};

/* Names that say nothing about whose code a function is: addresses, the linker's stubs and the C++ library. */
static const char *const GENERIC_NAMES[] = {
	"*+0x*", "*@plt", "std::*", "__gnu_cxx::*", "absl::*", "operator *", NULL
};

static struct runtime_code find_launcher(const char *file_name)
{
	for (enum language language = LANGUAGE_NONE + 1; language < LANGUAGE_END; language++) {
		if (matches_any(file_name, RUNTIMES[language].own_files))
			return (struct runtime_code){ RUNTIME_SUPPORT, language, true };
	}
	return (struct runtime_code){ 0 };
}

struct runtime_code runtime_code_of(const struct catalog *catalog, const struct function *function)
{
	const struct module *module = catalog_module(catalog, function->module);
	if (module->kind != MODULE_FILE)
		return (struct runtime_code){ 0 };
	const char *file_name = path_basename(catalog_string(catalog, module->path));
	if (!module->language)
		return find_launcher(file_name);

	const struct runtime_patterns *runtime = &RUNTIMES[module->language];
	const char *name = catalog_string(catalog, function->details.short_name);
	struct runtime_code code = { .language = module->language,
		                     .is_in_own_file = matches_any(file_name, runtime->own_files) };
	if ((code.is_in_own_file && !runtime->bundles_libraries) || matches_any(name, runtime->names) ||
	    matches_any(catalog_string(catalog, function->file), runtime->source_files))
		code.role = RUNTIME_INTERPRETER;
	else if (matches_any(name, GENERIC_NAMES))
		code.role = RUNTIME_UNDECIDED;
	else if (code.is_in_own_file)
		code.role = RUNTIME_SUPPORT;
	return code;
}

bool is_c_library(const char *path)
{
	return matches_any(path_basename(path), PATTERNS("libc.so*", "libc-2.*", "libc.musl*", "ld-musl*",
	                                                 "libpthread.so*", "libpthread-2.*"));
}
