/*
 * The layout of HotSpot's C++ objects, from the gHotSpotVM* tables that libjvm.so exports for debuggers. Even a
 * stripped library has them.
 */
#pragma once

#include "runtime/host.h"

#define HOTSPOT_OLDEST_VERSION 11
#define HOTSPOT_NEWEST_VERSION 25

/* The value of a member of struct vm_layout that this version does not have. */
#define ABSENT UINT64_MAX

/*
 * Each row gives a member, the first and last versions in which it is required, and its names in the tables. A member
 * holds the offset of a field, the address of a static field, or, for a name without "::", the size of a type.
 */
#define VM_LAYOUT_MEMBERS(X)                                                                                           \
	X(major_version, 11, 25, "Abstract_VM_Version::_vm_major_version")                                             \
	X(collected_heap, 11, 25, "Universe::_collectedHeap")                                                          \
	X(total_collections, 11, 25, "CollectedHeap::_total_collections")                                              \
	X(counters_start, 0, 0, "PerfMemory::_start")                                                                  \
	X(counters_top, 0, 0, "PerfMemory::_top")                                                                      \
	X(flags, 11, 25, "JVMFlag::flags", "Flag::flags")                                                              \
	X(flag_count, 11, 25, "JVMFlag::numFlags", "Flag::numFlags")                                                   \
	X(flag_size, 11, 25, "JVMFlag", "Flag")                                                                        \
	X(flag_name, 11, 25, "JVMFlag::_name", "Flag::_name")                                                          \
	X(flag_address, 11, 25, "JVMFlag::_addr", "Flag::_addr")                                                       \
	X(code_heaps, 11, 25, "CodeCache::_heaps")                                                                     \
	X(list_length, 11, 25, "GrowableArrayBase::_len", "GenericGrowableArray::_len")                                \
	X(list_data, 11, 25, "GrowableArray<int>::_data")                                                              \
	X(heap_memory, 11, 25, "CodeHeap::_memory")                                                                    \
	X(heap_segment_map, 11, 25, "CodeHeap::_segmap")                                                               \
	X(heap_segment_shift, 11, 25, "CodeHeap::_log2_segment_size")                                                  \
	X(space_start, 11, 25, "VirtualSpace::_low_boundary")                                                          \
	X(space_end, 11, 25, "VirtualSpace::_high_boundary")                                                           \
	X(block_size, 11, 25, "HeapBlock")                                                                             \
	X(block_is_used, 11, 25, "HeapBlock::Header::_used")                                                           \
	X(blob_name, 11, 25, "CodeBlob::_name")                                                                        \
	X(blob_size, 11, 25, "CodeBlob::_size")                                                                        \
	X(blob_frame_words, 11, 25, "CodeBlob::_frame_size")                                                           \
	X(blob_code_begin, 11, 22, "CodeBlob::_code_begin")                                                            \
	X(blob_code_offset, 23, 25, "CodeBlob::_code_offset")                                                          \
	X(blob_data_offset, 23, 24, "CodeBlob::_data_offset")                                                          \
	X(blob_mutable_data, 25, 25, "CodeBlob::_mutable_data")                                                        \
	X(blob_mutable_size, 25, 25, "CodeBlob::_mutable_data_size")                                                   \
	X(blob_relocation_size, 25, 25, "CodeBlob::_relocation_size")                                                  \
	X(nmethod_size, 11, 25, "nmethod")                                                                             \
	X(nmethod_method, 11, 25, "nmethod::_method", "CompiledMethod::_method")                                       \
	X(nmethod_compile_id, 11, 25, "nmethod::_compile_id")                                                          \
	X(nmethod_entry, 11, 22, "nmethod::_verified_entry_point")                                                     \
	X(nmethod_entry_offset, 23, 25, "nmethod::_verified_entry_offset")                                             \
	X(nmethod_stub_offset, 11, 25, "nmethod::_stub_offset")                                                        \
	X(nmethod_original_pc, 11, 25, "nmethod::_orig_pc_offset")                                                     \
	X(nmethod_deopt, 11, 25, "nmethod::_deopt_handler_offset", "CompiledMethod::_deopt_handler_begin")             \
	X(nmethod_handle_deopt, 11, 25, "nmethod::_deopt_mh_handler_offset",                                           \
	  "CompiledMethod::_deopt_mh_handler_begin")                                                                   \
	X(nmethod_metadata, 11, 24, "nmethod::_metadata_offset")                                                       \
	X(nmethod_scopes, 11, 25, "nmethod::_scopes_data_offset", "CompiledMethod::_scopes_data_begin")                \
	X(nmethod_pcs, 11, 25, "nmethod::_scopes_pcs_offset")                                                          \
	X(nmethod_dependencies, 11, 22, "nmethod::_dependencies_offset")                                               \
	X(nmethod_immutable_data, 23, 25, "nmethod::_immutable_data")                                                  \
	X(nmethod_immutable_size, 23, 25, "nmethod::_immutable_data_size")                                             \
	X(pc_size, 11, 25, "PcDesc")                                                                                   \
	X(pc_offset, 11, 25, "PcDesc::_pc_offset")                                                                     \
	X(pc_scope, 11, 25, "PcDesc::_scope_decode_offset")                                                            \
	X(call_stub_return, 11, 25, "StubRoutines::_call_stub_return_address")                                         \
	X(interpreter_queue, 11, 25, "AbstractInterpreter::_code")                                                     \
	X(queue_buffer, 11, 25, "StubQueue::_stub_buffer")                                                             \
	X(queue_end, 11, 25, "StubQueue::_queue_end")                                                                  \
	X(codelet_size, 11, 25, "InterpreterCodelet::_size")                                                           \
	X(codelet_description, 11, 25, "InterpreterCodelet::_description")                                             \
	X(method_constant_part, 11, 25, "Method::_constMethod")                                                        \
	X(constant_part_size, 11, 25, "ConstMethod")                                                                   \
	X(constant_part_pool, 11, 25, "ConstMethod::_constants")                                                       \
	X(constant_part_words, 11, 25, "ConstMethod::_constMethod_size")                                               \
	X(constant_part_flags, 11, 25, "ConstMethod::_flags", "ConstMethod::_flags._flags")                            \
	X(constant_part_code_size, 11, 25, "ConstMethod::_code_size")                                                  \
	X(constant_part_name, 11, 25, "ConstMethod::_name_index")                                                      \
	X(constant_part_signature, 11, 25, "ConstMethod::_signature_index")                                            \
	X(pool_size, 11, 25, "ConstantPool")                                                                           \
	X(pool_class, 11, 25, "ConstantPool::_pool_holder")                                                            \
	X(pool_source_file, 15, 25, "ConstantPool::_source_file_name_index")                                           \
	X(class_source_file, 11, 14, "InstanceKlass::_source_file_name_index")                                         \
	X(class_name, 11, 25, "Klass::_name")                                                                          \
	X(class_loader_data, 11, 25, "Klass::_class_loader_data")                                                      \
	X(class_pool, 11, 25, "InstanceKlass::_constants")                                                             \
	X(class_fields, 11, 25, "InstanceKlass::_fieldinfo_stream", "InstanceKlass::_fields")                          \
	X(loader_object, 11, 25, "ClassLoaderData::_class_loader")                                                     \
	X(symbol_length, 11, 25, "Symbol::_length")                                                                    \
	X(symbol_body, 11, 25, "Symbol::_body")                                                                        \
	X(oop_base, 11, 25, "CompressedOops::_base", "CompressedOops::_narrow_oop._base",                              \
	  "Universe::_narrow_oop._base")                                                                               \
	X(oop_shift, 11, 25, "CompressedOops::_shift", "CompressedOops::_narrow_oop._shift",                           \
	  "Universe::_narrow_oop._shift")                                                                              \
	X(class_base, 11, 25, "CompressedKlassPointers::_base", "CompressedKlassPointers::_narrow_klass._base",        \
	  "Universe::_narrow_klass._base")                                                                             \
	X(class_shift, 11, 25, "CompressedKlassPointers::_shift", "CompressedKlassPointers::_narrow_klass._shift",     \
	  "Universe::_narrow_klass._shift")                                                                            \
	X(string_class, 11, 25, "vmClasses::_klasses[static_cast<int>(vmClassID::String_klass_knum)]",                 \
	  "SystemDictionary::_well_known_klasses[SystemDictionary::String_klass_knum]")                                \
	X(thread_class, 11, 25, "vmClasses::_klasses[static_cast<int>(vmClassID::Thread_klass_knum)]",                 \
	  "SystemDictionary::_well_known_klasses[SystemDictionary::Thread_klass_knum]")                                \
	X(first_thread, 11, 12, "Threads::_thread_list")                                                               \
	X(thread_next, 11, 12, "JavaThread::_next")                                                                    \
	X(thread_list, 13, 25, "ThreadsSMRSupport::_java_thread_list")                                                 \
	X(thread_list_length, 13, 25, "ThreadsList::_length")                                                          \
	X(thread_list_data, 13, 25, "ThreadsList::_threads")                                                           \
	X(thread_object, 11, 25, "JavaThread::_threadObj")                                                             \
	X(thread_os_thread, 11, 25, "JavaThread::_osthread", "Thread::_osthread")                                      \
	X(os_thread_id, 11, 25, "OSThread::_thread_id")                                                                \
	X(monitor_object, 11, 25, "ObjectMonitor::_object")

struct vm_layout {
	unsigned version;
#define DECLARE_MEMBER(member, ...) uint64_t member;
	VM_LAYOUT_MEMBERS(DECLARE_MEMBER)
#undef DECLARE_MEMBER
};

/* The addresses of the exported variables gHotSpotVMStructs and gHotSpotVMTypes. */
struct vm_tables {
	uint64_t fields;
	uint64_t types;
};

enum layout_status {
	LAYOUT_READY,
	/* The JVM is still starting, or the process cannot be read. */
	LAYOUT_NOT_YET,
	/* The user has been told why. */
	LAYOUT_UNSUPPORTED,
};

enum layout_status vm_layout_read(struct runtime_host *host, struct vm_tables tables, struct vm_layout *layout);

/* The JVM's options that decide how objects look. */
struct vm_flags {
	bool has_compressed_oops;
	bool has_compressed_classes;
	bool has_compact_headers;
	/* References carry a colour in their low bits, as with generational ZGC. */
	bool has_shifted_oops;
};

struct vm_flags vm_flags_read(struct runtime_host *host, const struct vm_layout *layout);

/* An unsigned integer of 1 to 8 bytes in a copy of an object. It is 0 if it lies outside the copy. */
static inline uint64_t copied_field(const void *copy, size_t copy_bytes, uint64_t offset, size_t size_bytes)
{
	uint64_t value = 0;
	if (offset < copy_bytes && size_bytes <= copy_bytes - offset)
		memcpy(&value, (const uint8_t *)copy + offset, size_bytes);
	return value;
}

/* Reads a C string, truncated to fit. It is empty if it cannot be read. */
void vm_read_text(struct runtime_host *host, uint64_t address, char *text, size_t size_bytes);
