/* A call of Python's hashlib would cost several times as much as the hash of a node does. */
#include "python/extension/client/graph/blake2b.h"

#include <endian.h>
#include <stdbool.h>
#include <string.h>

enum { BLOCK_SIZE = 128, N_ROUNDS = 12, N_PERMUTATIONS = 10 };

static const uint64_t initial[8] = {
    0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
    0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179,
};

static const uint8_t permutations[N_PERMUTATIONS][16] = {
    {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
    {14, 10, 4, 8, 9, 15, 13, 6, 1, 12, 0, 2, 11, 7, 5, 3},
    {11, 8, 12, 0, 5, 2, 15, 13, 10, 14, 3, 6, 7, 1, 9, 4},
    {7, 9, 3, 1, 13, 12, 11, 14, 2, 6, 5, 10, 4, 0, 15, 8},
    {9, 0, 5, 7, 2, 4, 10, 15, 14, 1, 11, 12, 6, 8, 3, 13},
    {2, 12, 6, 10, 0, 11, 8, 3, 4, 13, 7, 5, 15, 14, 1, 9},
    {12, 5, 1, 15, 14, 13, 4, 10, 0, 7, 6, 3, 9, 2, 8, 11},
    {13, 11, 7, 14, 12, 1, 3, 9, 5, 0, 15, 4, 8, 6, 2, 10},
    {6, 15, 14, 9, 11, 3, 0, 8, 12, 2, 13, 7, 1, 4, 10, 5},
    {10, 2, 8, 4, 7, 6, 1, 5, 15, 11, 9, 14, 3, 12, 13, 0},
};

static inline uint64_t rotate(uint64_t word, unsigned bits)
{
    return word >> bits | word << (64 - bits);
}

static inline void mix(uint64_t *work, int a, int b, int c, int d, uint64_t x, uint64_t y)
{
    work[a] += work[b] + x;
    work[d] = rotate(work[d] ^ work[a], 32);
    work[c] += work[d];
    work[b] = rotate(work[b] ^ work[c], 24);
    work[a] += work[b] + y;
    work[d] = rotate(work[d] ^ work[a], 16);
    work[c] += work[d];
    work[b] = rotate(work[b] ^ work[c], 63);
}

/* `total` counts the bytes up to the end of this block, without padding. */
static void compress(uint64_t *state, const uint8_t *bytes, size_t size, size_t total, bool is_last)
{
    uint64_t words[16] = {0};
    if (size != 0) {
        memcpy(words, bytes, size);
    }
    for (int i = 0; i < 16; i++) {
        words[i] = le64toh(words[i]);
    }
    uint64_t work[16];
    memcpy(work, state, sizeof initial);
    memcpy(work + 8, initial, sizeof initial);
    work[12] ^= total;
    work[14] ^= is_last ? UINT64_MAX : 0;
#pragma GCC unroll 12
    for (int round = 0; round < N_ROUNDS; round++) {
        const uint8_t *at = permutations[round % N_PERMUTATIONS];
        mix(work, 0, 4, 8, 12, words[at[0]], words[at[1]]);
        mix(work, 1, 5, 9, 13, words[at[2]], words[at[3]]);
        mix(work, 2, 6, 10, 14, words[at[4]], words[at[5]]);
        mix(work, 3, 7, 11, 15, words[at[6]], words[at[7]]);
        mix(work, 0, 5, 10, 15, words[at[8]], words[at[9]]);
        mix(work, 1, 6, 11, 12, words[at[10]], words[at[11]]);
        mix(work, 2, 7, 8, 13, words[at[12]], words[at[13]]);
        mix(work, 3, 4, 9, 14, words[at[14]], words[at[15]]);
    }
    for (int i = 0; i < 8; i++) {
        state[i] ^= work[i] ^ work[i + 8];
    }
}

void blake2b(const void *data, size_t size, uint8_t digest[BLAKE2B_DIGEST_SIZE])
{
    uint64_t state[8];
    memcpy(state, initial, sizeof initial);
    state[0] ^= 0x01010000 | BLAKE2B_DIGEST_SIZE; /* The fan-out and the depth are 1. */
    const uint8_t *bytes = data;
    size_t done = 0;
    for (; size - done > BLOCK_SIZE; done += BLOCK_SIZE) {
        compress(state, bytes + done, BLOCK_SIZE, done + BLOCK_SIZE, false);
    }
    compress(state, bytes + done, size - done, size, true);
    const uint64_t words[] = {htole64(state[0]), htole64(state[1])};
    memcpy(digest, words, BLAKE2B_DIGEST_SIZE);
}
