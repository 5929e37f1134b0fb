#include "base/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

ARRAY(uint8_t) gzip_bytes(ARRAY(const uint8_t) bytes)
{
	const int gzip_window_bits = MAX_WBITS + 16;
	z_stream stream = { .next_in = bytes, .avail_in = (uInt)arrlenu(bytes) };
	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, gzip_window_bits, MAX_MEM_LEVEL,
	                 Z_DEFAULT_STRATEGY) != Z_OK)
		abort();
	ARRAY(uint8_t) compressed = NULL;
	stream.avail_out = (uInt)deflateBound(&stream, stream.avail_in);
	arrsetlen(compressed, stream.avail_out);
	stream.next_out = compressed;
	deflate(&stream, Z_FINISH);
	arrsetlen(compressed, stream.total_out);
	deflateEnd(&stream);
	return compressed;
}
