/* The BLAKE2b hash of RFC 7693, with no key and a digest of 16 bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { BLAKE2B_DIGEST_SIZE = 16 };

void blake2b(const void *data, size_t size, uint8_t digest[BLAKE2B_DIGEST_SIZE]);
