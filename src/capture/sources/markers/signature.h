/*
 * Derives a span's names from the signature that SPPERF_FUNCTION() records: __PRETTY_FUNCTION__ in C++, and __func__ in
 * C. gcc and clang write signatures differently, and the names are the same for both as far as possible.
 *
 *	gcc:        int Basket<T>::weigh(U) const [with U = char; T = long int]
 *	clang:      int Basket<long>::weigh(U) const [T = long, U = char]
 *	name:       Basket<long>::weigh
 *	long name:  Basket<long>::weigh(char) const
 */
#pragma once

/* The most bytes of a signature that are worth reading. */
#define SIGNATURE_LIMIT 8192

struct signature_names {
	char *name;
	/* NULL if the signature has no parameter list, as in C. */
	char *long_name;
};

/* Accepts any text. One that is not understood becomes the name as it is. Free the result with the function below. */
struct signature_names signature_parse(const char *signature);
void signature_names_deinit(struct signature_names *names);

#define AUTO_SIGNATURE_NAMES __attribute__((cleanup(signature_names_deinit)))
