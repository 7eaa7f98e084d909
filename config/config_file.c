/* Walks a YAML file's mappings, and applies each key to the configuration. Nested keys are joined
 * with dots, so Dask's nested and dotted spellings read alike.
 *
 * Each mapping that `<<` merges is a layer of its own, and a lower layer takes precedence. Within
 * one layer, an option may have only one value, under any of its names. */
#include "config/config_file.h"

#include "common/base/text.h"
#include "config/dask_keys.h"
#include "config/option_keys.h"
#include "config/options.h"
#include "config/path_expansion.h"
#include "config/settings.h"
#include "config/yaml_source.h"

#include <stdlib.h>
#include <string.h>

struct reader {
    struct yaml_source source;
    cc_config *config;
    int last_layer;
    bool is_dask_file; /* Any package may keep keys in Dask's file, so unknown keys are no error. */
};

/* A scope tells where the pairs of a mapping go. */
struct scope {
    const char *prefix; /* An example is "distributed.comm.". */
    int layer;
    json_t *seen;  /* This maps each key to [layer, line, value]. */
    json_t *pairs; /* This collects pairs that are an option's value. It is NULL for options. */
};

// NOLINTBEGIN(misc-no-recursion): yaml_source_open() has bounded the depth

static cc_status read_mapping(struct reader *reader, const yaml_node_t *mapping,
                              struct scope scope);

static const char *text_of(const yaml_node_t *scalar)
{
    return (const char *)scalar->data.scalar.value;
}

static bool is_plain(const yaml_node_t *node, const char *text)
{
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           strcmp(text_of(node), text) == 0;
}

static bool has_pairs(const yaml_node_t *node)
{
    return node->type == YAML_MAPPING_NODE &&
           node->data.mapping.pairs.top > node->data.mapping.pairs.start;
}

/* The caller owns `*value`, also after a failure. */
static cc_status read_value(struct reader *reader, const yaml_node_t *node, json_t **value);

static cc_status read_items(struct reader *reader, const yaml_node_t *sequence, json_t *array)
{
    for (const yaml_node_item_t *id = sequence->data.sequence.items.start;
         id < sequence->data.sequence.items.top; id++) {
        json_auto_t *item = NULL;
        TRY(read_value(reader, yaml_source_node(&reader->source, *id), &item));
        if (json_array_append(array, item) != 0) {
            return status_no_memory();
        }
    }
    return CC_OK;
}

/* Reads a mapping that shares no key with any other. */
static cc_status read_whole_mapping(struct reader *reader, const yaml_node_t *mapping,
                                    json_t *pairs)
{
    json_auto_t *seen = json_object();
    struct scope scope = {.prefix = "", .seen = seen, .pairs = pairs};
    return seen != NULL ? read_mapping(reader, mapping, scope) : status_no_memory();
}

static cc_status read_value(struct reader *reader, const yaml_node_t *node, json_t **value)
{
    if (node->type == YAML_SCALAR_NODE) {
        *value =
            is_plain(node, "") || is_plain(node, "~") ? json_null() : json_string(text_of(node));
        return *value != NULL ? CC_OK : status_no_memory();
    }
    bool is_sequence = node->type == YAML_SEQUENCE_NODE;
    *value = is_sequence ? json_array() : json_object();
    if (*value == NULL) {
        return status_no_memory();
    }
    return is_sequence ? read_items(reader, node, *value)
                       : read_whole_mapping(reader, node, *value);
}

/* Records that the key sets `identity`, unless a lower layer has. `value` is NULL for a key that
 * may be repeated freely. */
static cc_status claim(struct reader *reader, struct scope scope, const yaml_node_t *key,
                       const char *identity, const json_t *value, bool *is_overridden)
{
    const json_t *earlier = json_object_get(scope.seen, identity);
    json_int_t layer = json_integer_value(json_array_get(earlier, 0));
    if (earlier != NULL && layer == scope.layer && value != NULL &&
        !json_equal(value, json_array_get(earlier, 2))) {
        return yaml_source_fail(
            &reader->source, key, "%s%s: duplicate key; line %" JSON_INTEGER_FORMAT " sets %s too",
            scope.prefix, text_of(key), json_integer_value(json_array_get(earlier, 1)), identity);
    }
    *is_overridden = earlier != NULL && layer < scope.layer;
    if (*is_overridden) {
        return CC_OK;
    }
    json_t *entry = json_pack("[iIO?]", scope.layer, (json_int_t)yaml_source_line(key), value);
    return json_object_set_new(scope.seen, identity, entry) == 0 ? CC_OK : status_no_memory();
}

static cc_status gather_pair(struct reader *reader, struct scope scope, const yaml_node_t *key,
                             const yaml_node_t *node)
{
    json_auto_t *value = NULL;
    TRY(read_value(reader, node, &value));
    bool is_overridden;
    TRY(claim(reader, scope, key, text_of(key), value, &is_overridden));
    if (!is_overridden && json_object_set(scope.pairs, text_of(key), value) != 0) {
        return status_no_memory();
    }
    return CC_OK;
}

static cc_status apply(struct reader *reader, struct scope scope, const yaml_node_t *key,
                       const char *name, const json_t *value)
{
    const struct option *option = settings_find_option(name);
    bool sets_option = option != NULL && !settings_is_placeholder(name, value);
    struct key_text identity = key_folded(sets_option ? option->key : name);
    bool is_overridden;
    TRY(claim(reader, scope, key, identity.text, sets_option ? value : NULL, &is_overridden));
    if (is_overridden) {
        return CC_OK;
    }
    char place[STATUS_MESSAGE_SIZE] = "";
    text_append(place, sizeof place, "%s:%zu", reader->source.path, yaml_source_line(key));
    return settings_apply(reader->config, name, value, (struct setting_origin){SOURCE_FILE, place});
}

static cc_status read_section(struct reader *reader, struct scope scope, const yaml_node_t *key,
                              const char *name, const yaml_node_t *mapping)
{
    bool is_overridden;
    TRY(claim(reader, scope, key, key_folded(name).text, NULL, &is_overridden));
    char prefix[KEY_SIZE + 1] = "";
    text_append(prefix, sizeof prefix, "%s.", name);
    scope.prefix = prefix;
    return is_overridden ? CC_OK : read_mapping(reader, mapping, scope);
}

static cc_status read_pair(struct reader *reader, struct scope scope, const yaml_node_pair_t *pair)
{
    const yaml_node_t *key = yaml_source_node(&reader->source, pair->key);
    const yaml_node_t *node = yaml_source_node(&reader->source, pair->value);
    if (key->type != YAML_SCALAR_NODE ||
        strlen(scope.prefix) + key->data.scalar.length >= KEY_SIZE) {
        return yaml_source_fail(&reader->source, key, "a key must be a short name");
    }
    if (scope.pairs != NULL) {
        return gather_pair(reader, scope, key, node);
    }
    char name[KEY_SIZE] = "";
    text_append(name, sizeof name, "%s%s", scope.prefix, text_of(key));
    bool is_foreign = settings_is_foreign(name);
    /* YAML has nowhere to define an anchor but under a key: `defaults: &defaults`. */
    if (is_foreign && yaml_source_defines_anchor(&reader->source, pair)) {
        return CC_OK;
    }
    if (has_pairs(node) && settings_may_hold_keys(name)) {
        return read_section(reader, scope, key, name, node);
    }
    if (is_foreign && reader->is_dask_file) {
        return settings_note_ignored(reader->config, name);
    }
    const struct option *option = option_find(name);
    if (is_plain(node, "") && option != NULL && option->none_advice != NULL) {
        return yaml_source_fail(&reader->source, key, "%s: a blank value is ambiguous: %s", name,
                                option->none_advice);
    }
    json_auto_t *value = NULL;
    TRY(read_value(reader, node, &value));
    return apply(reader, scope, key, name, value);
}

static cc_status merge(struct reader *reader, struct scope scope, const yaml_node_t *node)
{
    if (node->type == YAML_MAPPING_NODE) {
        scope.layer = ++reader->last_layer;
        return read_mapping(reader, node, scope);
    }
    if (node->type != YAML_SEQUENCE_NODE) {
        return yaml_source_fail(&reader->source, node, "<< merges mappings only");
    }
    for (const yaml_node_item_t *id = node->data.sequence.items.start;
         id < node->data.sequence.items.top; id++) {
        TRY(merge(reader, scope, yaml_source_node(&reader->source, *id)));
    }
    return CC_OK;
}

static cc_status read_mapping(struct reader *reader, const yaml_node_t *mapping, struct scope scope)
{
    const yaml_node_t *merged = NULL;
    for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair < mapping->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_source_node(&reader->source, pair->key);
        if (!is_plain(key, "<<")) {
            TRY(read_pair(reader, scope, pair));
        } else if (merged == NULL) {
            merged = yaml_source_node(&reader->source, pair->value);
        } else {
            return yaml_source_fail(&reader->source, key, "<<: duplicate key; write <<: [*a, *b]");
        }
    }
    return merged != NULL ? merge(reader, scope, merged) : CC_OK;
}

// NOLINTEND(misc-no-recursion)

static bool has_dask_section(const struct reader *reader, const yaml_node_t *root)
{
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
         pair < root->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_source_node(&reader->source, pair->key);
        char first[KEY_SIZE];
        text_copy(first, sizeof first, key->type == YAML_SCALAR_NODE ? text_of(key) : "");
        first[strcspn(first, ".")] = '\0';
        const struct dask_key *dask = dask_key_find(first);
        if (dask_key_is_section(first) ||
            (dask != NULL && dask->treatment == DASK_IGNORED_SECTION)) {
            return true;
        }
    }
    return false;
}

static cc_status read_root(struct reader *reader)
{
    const yaml_node_t *root = yaml_source_root(&reader->source);
    if (root == NULL || is_plain(root, "~") || is_plain(root, "null")) {
        return CC_OK;
    }
    if (root->type != YAML_MAPPING_NODE) {
        return yaml_source_fail(&reader->source, root,
                                "expected lines of 'key: value', with a space after the colon");
    }
    reader->is_dask_file = has_dask_section(reader, root);
    return read_whole_mapping(reader, root, NULL);
}

cc_status config_read_file(cc_config *config, const char *path)
{
    char *expanded;
    TRY(path_expand(path, &expanded));
    struct reader reader = {.config = config};
    cc_status status = yaml_source_open(&reader.source, expanded);
    if (status == CC_OK) {
        status = read_root(&reader);
        yaml_source_close(&reader.source);
    }
    free(expanded);
    return status;
}
