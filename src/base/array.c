#define STB_DS_IMPLEMENTATION
#include "base/array.h"

void strings_free(ARRAY(char *) strings)
{
	FOR_EACH(string, strings)
		free(*string);
	arrfree(strings);
}
