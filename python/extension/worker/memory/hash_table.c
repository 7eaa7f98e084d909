/* The table keeps at least as many buckets as nodes, and never shrinks. */
#include "python/extension/worker/memory/hash_table.h"

#include <stdlib.h>

enum { GROWTH = 4 };

static struct hash_node **bucket_at(struct hash_table *table, size_t index)
{
    return table->buckets != NULL ? &table->buckets[index] : &table->first_bucket;
}

/* Keys are addresses and sizes, whose low bits are all alike. */
static struct hash_node **bucket_of(struct hash_table *table, uint64_t key)
{
    return bucket_at(table, (size_t)((key * UINT64_C(0x9E3779B97F4A7C15)) >> 32) & table->mask);
}

static void push(struct hash_node **bucket, struct hash_node *node)
{
    node->next = *bucket;
    node->link = bucket;
    if (node->next != NULL) {
        node->next->link = &node->next;
    }
    *bucket = node;
}

/* Each chain is reversed first, so that pushing its nodes keeps their order. */
static void move_chain(struct hash_table *to, struct hash_node *chain)
{
    struct hash_node *reversed = NULL;
    while (chain != NULL) {
        struct hash_node *node = chain;
        chain = node->next;
        node->next = reversed;
        reversed = node;
    }
    while (reversed != NULL) {
        struct hash_node *node = reversed;
        reversed = node->next;
        push(bucket_of(to, node->key), node);
    }
}

static void grow(struct hash_table *table)
{
    size_t n_buckets = GROWTH * (table->mask + 1);
    struct hash_table grown = {.buckets = calloc(n_buckets, sizeof(struct hash_node *)),
                               .mask = n_buckets - 1,
                               .count = table->count};
    if (grown.buckets == NULL) {
        return;
    }
    for (size_t i = 0; i <= table->mask; i++) {
        move_chain(&grown, *bucket_at(table, i));
    }
    free(table->buckets);
    *table = grown;
}

void hash_table_add(struct hash_table *table, struct hash_node *node, uint64_t key)
{
    if (table->count > table->mask) {
        grow(table);
    }
    node->key = key;
    push(bucket_of(table, key), node);
    table->count++;
}

void hash_table_remove(struct hash_table *table, struct hash_node *node)
{
    *node->link = node->next;
    if (node->next != NULL) {
        node->next->link = node->link;
    }
    table->count--;
}

struct hash_node *hash_table_find(struct hash_table *table, uint64_t key,
                                  const struct hash_node *previous)
{
    struct hash_node *node = previous != NULL ? previous->next : *bucket_of(table, key);
    while (node != NULL && node->key != key) {
        node = node->next;
    }
    return node;
}
