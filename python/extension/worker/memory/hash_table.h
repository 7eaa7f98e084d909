/* An intrusive hash table with chains. Several nodes may have one key, and the newest is first. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct hash_node {
    struct hash_node *next;
    struct hash_node **link; /* This is the pointer that leads to the node. */
    uint64_t key;
};

/* All zero is an empty table. */
struct hash_table {
    struct hash_node **buckets; /* It is NULL while `first_bucket` is the only one. */
    struct hash_node *first_bucket;
    size_t mask;
    size_t count;
};

/* This cannot fail. Without memory for more buckets, the chains grow longer. */
void hash_table_add(struct hash_table *table, struct hash_node *node, uint64_t key);

void hash_table_remove(struct hash_table *table, struct hash_node *node);

/* Returns the first node with the key that comes after `previous`, which may be NULL. */
struct hash_node *hash_table_find(struct hash_table *table, uint64_t key,
                                  const struct hash_node *previous);
