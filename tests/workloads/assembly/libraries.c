/*
 * Usage: libraries openssl|openblas|sodium SECONDS
 *
 * Spends that much CPU time in a library's hand-written assembly, all of it called from use_library(). The exit status
 * is 77 if the library is not installed.
 */
#include <dlfcn.h>
#include <openssl/evp.h>
#include <string.h>

#include "tests/workloads/workload.h"

static unsigned char input[1 << 16] = { 9 }, output[sizeof(input) + 64];

static void *find_function(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_NOW);
	if (!handle)
		exit(77);
	return dlsym(handle, name);
}

static void encrypt_and_hash(void)
{
	int size_bytes;
	EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
	EVP_EncryptInit(cipher, EVP_aes_128_gcm(), input, input);
	for (int i = 0; i < 8; i++)
		EVP_EncryptUpdate(cipher, output, &size_bytes, input, sizeof(input));
	EVP_CIPHER_CTX_free(cipher);
	EVP_Digest(input, sizeof(input), output, NULL, EVP_sha512(), NULL);
}

static void multiply_matrices(void)
{
	enum {
		SIZE = 300,
		ROW_MAJOR = 101,
		NOT_TRANSPOSED = 111
	};
	static double factor[SIZE * SIZE], product[SIZE * SIZE];
	void (*dgemm)(int, int, int, int, int, int, double, double *, int, double *, int, double, double *, int) =
		find_function("libopenblas.so.0", "cblas_dgemm");
	dgemm(ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, SIZE, SIZE, SIZE, 1, factor, SIZE, factor, SIZE, 0, product,
	      SIZE);
}

static void exchange_keys(void)
{
	int (*initialize)(void) = find_function("libsodium.so.23", "sodium_init");
	int (*multiply)(void *, void *, void *) = find_function("libsodium.so.23", "crypto_scalarmult");
	initialize();
	for (int i = 0; i < 20; i++)
		multiply(output, input, input);
}

FRAME void use_library(void (*work)(void), uint64_t duration_us)
{
	for (uint64_t end_us = clock_us(CLOCK_THREAD_CPUTIME_ID) + duration_us;
	     clock_us(CLOCK_THREAD_CPUTIME_ID) < end_us;)
		work();
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	setenv("OPENBLAS_NUM_THREADS", "1", 1);
	void (*work)(void) = !strcmp(argv[1], "openssl")    ? encrypt_and_hash
	                     : !strcmp(argv[1], "openblas") ? multiply_matrices
	                                                    : exchange_keys;
	/* The first call loads the library. */
	work();
	use_library(work, (uint64_t)(strtod(argv[2], NULL) * 1e6));
	return 0;
}
