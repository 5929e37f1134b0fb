/* The native methods of Catalog.java. They use none of JNI's arguments, so they need none of its headers. */
#include "spperf.h"

void Java_Catalog_beginRequest(void);
void Java_Catalog_endRequest(void);

void Java_Catalog_beginRequest(void)
{
	SPPERF_BEGIN("request");
}

void Java_Catalog_endRequest(void)
{
	SPPERF_END();
}
