/* Parses YAML with libyaml, within limits on nesting, anchors and expanded size. */
#include "config/yaml_source.h"

#include "common/base/file.h"
#include "common/base/macros.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_FILE_SIZE = MIB,
    MAX_DEPTH = 32,
    MAX_TOKENS = 40000,
    MAX_NAMES = 1000,       /* libyaml searches anchors and directives one by one. */
    MAX_EXPANDED = 2 * MIB, /* This counts bytes of text, and NODE_COST for each node. */
    NODE_COST = 128
};

struct input {
    const char *path;
    char *data;
    size_t size;
};

/* Text that was pasted from a web page has no-break spaces, which look like spaces and which YAML
 * takes for letters. UTF-16, which always has NULs, is left alone. */
static void replace_no_break_spaces(struct input *input)
{
    if (strlen(input->data) != input->size) {
        return;
    }
    char *end = input->data;
    for (const char *next = input->data; *next != '\0';) {
        bool is_no_break = text_starts_with(next, "\xc2\xa0");
        *end++ = (char)(is_no_break ? ' ' : *next);
        next += is_no_break ? 2 : 1;
    }
    input->size = (size_t)(end - input->data);
}

static cc_status start_parser(const struct input *input, yaml_parser_t *parser)
{
    if (!yaml_parser_initialize(parser)) {
        return status_no_memory();
    }
    yaml_parser_set_input_string(parser, (const unsigned char *)input->data, input->size);
    /* libyaml knows UTF-16 only by its byte order mark. */
    if (input->size >= 2 && (input->data[0] == '\0') != (input->data[1] == '\0')) {
        yaml_parser_set_encoding(parser, input->data[0] == '\0' ? YAML_UTF16BE_ENCODING
                                                                : YAML_UTF16LE_ENCODING);
    }
    return CC_OK;
}

struct tally {
    int depth, tokens, names;
};

/* Returns what is wrong, or NULL. */
static const char *count_token(struct tally *tally, yaml_token_type_t type)
{
    switch (type) {
    case YAML_BLOCK_SEQUENCE_START_TOKEN:
    case YAML_BLOCK_MAPPING_START_TOKEN:
    case YAML_FLOW_SEQUENCE_START_TOKEN:
    case YAML_FLOW_MAPPING_START_TOKEN:
        return ++tally->depth > MAX_DEPTH ? "the file is nested too deeply" : NULL;
    case YAML_BLOCK_END_TOKEN:
    case YAML_FLOW_SEQUENCE_END_TOKEN:
    case YAML_FLOW_MAPPING_END_TOKEN:
        tally->depth -= tally->depth > 0;
        return NULL;
    case YAML_ANCHOR_TOKEN:
    case YAML_TAG_DIRECTIVE_TOKEN:
        return ++tally->names > MAX_NAMES ? "the file has too many anchors or directives" : NULL;
    default:
        return ++tally->tokens > MAX_TOKENS ? "the file has too many entries" : NULL;
    }
}

/* libyaml takes quadratic time over deep nesting and many anchors, so the tokens are counted before
 * it builds anything. Bad syntax is left for load(), which describes it better. */
static cc_status check_tokens(const struct input *input)
{
    yaml_parser_t parser;
    TRY(start_parser(input, &parser));
    struct tally tally = {0};
    cc_status status = CC_OK;
    yaml_token_t token;
    while (status == CC_OK && yaml_parser_scan(&parser, &token) && token.type != YAML_NO_TOKEN) {
        const char *problem = count_token(&tally, token.type);
        if (problem != NULL) {
            status = status_set(CC_ERROR_CONFIG, "%s:%zu: %s", input->path,
                                token.start_mark.line + 1, problem);
        }
        yaml_token_delete(&token);
    }
    yaml_parser_delete(&parser);
    return status;
}

static size_t line_at(const struct input *input, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < MIN(offset, input->size); i++) {
        line += input->data[i] == '\n';
    }
    return line;
}

static cc_status explain(const struct input *input, const yaml_parser_t *parser)
{
    if (parser->error == YAML_MEMORY_ERROR) {
        return status_no_memory();
    }
    size_t line = parser->problem_mark.line + 1;
    int stopped_at = parser->error == YAML_SCANNER_ERROR ? *parser->buffer.pointer : 0;
    if (parser->error == YAML_READER_ERROR) {
        line = line_at(input, parser->problem_offset);
        status_format("%s; save the file as UTF-8 text", parser->problem);
    } else if (stopped_at == '\t') {
        status_format("YAML does not allow a tab here; use spaces");
    } else if (stopped_at == '`' || stopped_at == '@' || stopped_at == '%') {
        status_format("YAML does not allow %c here; remove it, or quote the value", stopped_at);
    } else if (parser->context != NULL) {
        status_format("%s (%s, from line %zu)", parser->problem, parser->context,
                      parser->context_mark.line + 1);
    } else {
        status_format("%s", parser->problem);
    }
    return status_wrap(CC_ERROR_CONFIG, "%s:%zu", input->path, line);
}

static bool is_blank(const yaml_node_t *root)
{
    return root->type == YAML_SCALAR_NODE && root->data.scalar.length == 0;
}

/* Keeps the one document that has content: a stray `---` makes blank ones. */
static cc_status load_documents(const struct input *input, yaml_parser_t *parser,
                                struct yaml_source *source)
{
    for (;;) {
        yaml_document_t document;
        if (!yaml_parser_load(parser, &document)) {
            return explain(input, parser);
        }
        const yaml_node_t *root = yaml_document_get_root_node(&document);
        bool is_end = root == NULL;
        cc_status status = CC_OK;
        if (!is_end && !is_blank(root)) {
            if (yaml_source_root(source) == NULL) {
                source->document = document;
                continue;
            }
            status = yaml_source_fail(source, root, "a second document begins; remove the ---");
        }
        yaml_document_delete(&document);
        if (is_end || status != CC_OK) {
            return status;
        }
    }
}

static cc_status load(const struct input *input, struct yaml_source *source)
{
    TRY(check_tokens(input));
    yaml_parser_t parser;
    TRY(start_parser(input, &parser));
    cc_status status = load_documents(input, &parser, source);
    yaml_parser_delete(&parser);
    return status;
}

/* Indexes a sequence's items, or a mapping's keys and values in turn. Returns 0 past the end. */
static int child_id(const yaml_node_t *node, ptrdiff_t index)
{
    if (node->type == YAML_SEQUENCE_NODE) {
        const yaml_node_item_t *items = node->data.sequence.items.start;
        return index < node->data.sequence.items.top - items ? items[index] : 0;
    }
    if (node->type == YAML_MAPPING_NODE) {
        const yaml_node_pair_t *pairs = node->data.mapping.pairs.start;
        if (index / 2 < node->data.mapping.pairs.top - pairs) {
            return index % 2 == 0 ? pairs[index / 2].key : pairs[index / 2].value;
        }
    }
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): at most MAX_DEPTH deep
static cc_status check_expansion(const struct yaml_source *source, const yaml_node_t *node,
                                 int depth, size_t *cost)
{
    *cost += NODE_COST;
    if (node->type == YAML_SCALAR_NODE) {
        *cost += node->data.scalar.length;
        if (strlen((const char *)node->data.scalar.value) != node->data.scalar.length) {
            return yaml_source_fail(source, node, "the text has a NUL character");
        }
    }
    if (depth > MAX_DEPTH) {
        return yaml_source_fail(source, node, "aliases are nested too deeply, or in a circle");
    }
    if (*cost > MAX_EXPANDED) {
        return yaml_source_fail(source, node,
                                "the file has too many entries, with its aliases expanded");
    }
    for (ptrdiff_t i = 0; child_id(node, i) != 0; i++) {
        TRY(check_expansion(source, yaml_source_node(source, child_id(node, i)), depth + 1, cost));
    }
    return CC_OK;
}

cc_status yaml_source_open(struct yaml_source *source, const char *path)
{
    *source = (struct yaml_source){.path = path};
    struct input input = {.path = path};
    if (file_read(path, MAX_FILE_SIZE, &input.data, &input.size) != CC_OK) {
        return CC_ERROR_CONFIG;
    }
    replace_no_break_spaces(&input);
    cc_status status = load(&input, source);
    free(input.data);
    size_t cost = 0;
    if (status == CC_OK && yaml_source_root(source) != NULL) {
        status = check_expansion(source, yaml_source_root(source), 0, &cost);
    }
    if (status != CC_OK) {
        yaml_source_close(source);
    }
    return status;
}

void yaml_source_close(struct yaml_source *source)
{
    yaml_document_delete(&source->document);
}

const yaml_node_t *yaml_source_root(const struct yaml_source *source)
{
    return source->document.nodes.start;
}

const yaml_node_t *yaml_source_node(const struct yaml_source *source, int id)
{
    return &source->document.nodes.start[id - 1];
}

bool yaml_source_defines_anchor(const struct yaml_source *source, const yaml_node_pair_t *pair)
{
    /* Nodes are numbered as they are written, so an alias has a lower number than its key. */
    if (pair->value < pair->key) {
        return false;
    }
    size_t references = 0;
    for (const yaml_node_t *node = source->document.nodes.start; node < source->document.nodes.top;
         node++) {
        for (ptrdiff_t i = 0; child_id(node, i) != 0; i++) {
            references += child_id(node, i) == pair->value;
        }
    }
    return references > 1;
}

size_t yaml_source_line(const yaml_node_t *node)
{
    return node->start_mark.line + 1;
}
