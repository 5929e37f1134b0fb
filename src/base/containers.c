/* stb_ds's hash functions shift bytes into the sign bit of an int, which gcc and clang both define. */
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("shift"))), apply_to = function)
#endif
#define STB_DS_IMPLEMENTATION
#define stbds_hmput_key unlocked_hmput_key
#define stbds_shmode_func unlocked_shmode_func
#include "base/containers.h"
#undef stbds_hmput_key
#undef stbds_shmode_func
#ifdef __clang__
#pragma clang attribute pop
#endif

#include "base/cleanup.h"

/* stb_ds takes the seed of each new map from one global variable, which it then changes. These two create maps. */
void *stbds_hmput_key(void *map, size_t entry_bytes, void *key, size_t key_bytes, int mode);
void *stbds_shmode_func(size_t entry_bytes, int mode);

static pthread_mutex_t seed_lock = PTHREAD_MUTEX_INITIALIZER;

void *stbds_hmput_key(void *map, size_t entry_bytes, void *key, size_t key_bytes, int mode)
{
	if (map && stbds_header((char *)map - entry_bytes)->hash_table)
		return unlocked_hmput_key(map, entry_bytes, key, key_bytes, mode);
	LOCK_SCOPE(&seed_lock);
	return unlocked_hmput_key(map, entry_bytes, key, key_bytes, mode);
}

void *stbds_shmode_func(size_t entry_bytes, int mode)
{
	LOCK_SCOPE(&seed_lock);
	return unlocked_shmode_func(entry_bytes, mode);
}

void strings_free(char **strings)
{
	FOR_EACH(string, strings)
		free(*string);
	arrfree(strings);
}
