/*
 * A library with span markers, for host.c. It is built several times: -DNAME gives the name of its span, and -DENTRY
 * the name of the function that marks that span around a callback. Its constructor marks the span "NAME starts".
 */
#include <spperf.h>

void ENTRY(void (*inside)(void));

__attribute__((constructor)) static void start_up(void)
{
	SPPERF_SCOPE(NAME " starts");
}

void ENTRY(void (*inside)(void))
{
	SPPERF_SCOPE(NAME);
	inside();
}
