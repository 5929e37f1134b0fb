/* Compression in the gzip format. */
#pragma once

#include <stdint.h>

#include "base/array.h"

/* Compresses less than 4 GiB of bytes into a single gzip member. The caller frees the result. */
ARRAY(uint8_t) gzip_bytes(ARRAY(const uint8_t) bytes);
