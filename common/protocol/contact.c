#include "contact.h"

#include "file.h"
#include "macros.h"
#include "text.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define LOCAL_SCHEME "ipc://"

enum { FILE_FORMAT = 1, MAX_PORT = 65535 };

/* What follows `prefix` in `text`, or NULL if it does not begin so. */
static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

void contact_set_tcp_address(struct contact *contact, const char *host, int port)
{
    text_copy(contact->host, sizeof contact->host, host);
    contact->tcp_address[0] = '\0';
    text_append(contact->tcp_address, sizeof contact->tcp_address,
                strchr(host, ':') != NULL ? "tcp://[%s]:%d" : "tcp://%s:%d", host, port);
}

/* Takes "HOST", "HOST:PORT" or "[IPV6]:PORT". */
static bool parse_host_and_port(const char *text, int default_port, struct contact *contact)
{
    bool is_bracketed = text[0] == '[';
    const char *start = text + is_bracketed;
    size_t length = strcspn(start, is_bracketed ? "]" : ":/ ;");
    const char *rest = start + length;
    if (length == 0 || length >= CONTACT_HOST_SIZE || (is_bracketed && *rest++ != ']')) {
        return false;
    }
    long port = default_port;
    if (rest[0] == ':' && rest[1] >= '0' && rest[1] <= '9') {
        char *end;
        port = strtol(rest + 1, &end, 10);
        rest = end;
    }
    if ((rest[0] != '\0' && strcmp(rest, "/") != 0) || port < 1 || port > MAX_PORT) {
        return false;
    }
    char host[CONTACT_HOST_SIZE];
    text_copy(host, length + 1, start);
    contact_set_tcp_address(contact, host, (int)port);
    return true;
}

static cc_status parse_address(const char *address, int default_port, struct contact *contact)
{
    if (after(address, LOCAL_SCHEME "/") != NULL && strlen(address) < CONTACT_ADDRESS_SIZE) {
        text_copy(contact->local_address, sizeof contact->local_address, address);
        return CC_OK;
    }
    /* Dask users write ucx:// for a cluster whose objects move by UCX, as ours do. */
    const char *rest = after(address, "tcp://");
    rest = rest != NULL ? rest : after(address, "ucx://");
    rest = rest != NULL ? rest : after(address, "ucxx://");
    if (!parse_host_and_port(rest != NULL ? rest : address, default_port, contact)) {
        return status_set(CC_ERROR_CONFIG,
                          "'%s' is not a scheduler's address, such as tcp://HOST:8786", address);
    }
    return CC_OK;
}

cc_status contact_check_address(const char *address)
{
    return parse_address(address, 1, &(struct contact){0});
}

static cc_status parse_file(const char *text, struct contact *contact)
{
    json_error_t error;
    json_t *json = json_loads(text, 0, &error);
    const char *address = NULL;
    const char *local_address = NULL;
    const char *key = NULL;
    cc_status status = CC_OK;
    if (json == NULL) {
        /* Jansson's message would quote the text, which might be the key. */
        status = status_set(CC_ERROR_CONFIG, "line %d is not JSON", error.line);
    } else if (json_unpack_ex(json, &error, 0, "{s:s, s?s, s?s}", "address", &address,
                              "local_address", &local_address, "key", &key) != 0) {
        status = status_set(CC_ERROR_CONFIG, "%s", error.text);
    }
    if (status == CC_OK) {
        status = parse_address(address, 0, contact);
    }
    if (status == CC_OK && local_address != NULL) {
        status = parse_address(local_address, 0, contact);
    }
    if (status == CC_OK && key != NULL && key_parse(key, &contact->key) != CC_OK) {
        status = status_wrap(CC_ERROR_CONFIG, "key");
    }
    json_decref(json);
    return status;
}

static cc_status read_file(const char *path, struct contact *contact)
{
    char *text;
    size_t size;
    if (file_read(path, MIB, &text, &size) != CC_OK) {
        if (errno == ENOENT) {
            return status_set(CC_ERROR_CONNECTION, "the scheduler file %s does not exist", path);
        }
        return errno == EACCES ? CC_ERROR_ACCESS : CC_ERROR_CONFIG;
    }
    cc_status status =
        size != 0 ? parse_file(text, contact) : status_set(CC_ERROR_CONNECTION, "it is empty");
    free(text);
    return status == CC_OK ? CC_OK : status_wrap(status, "%s is not a scheduler file", path);
}

cc_status contact_find(const struct contact_source *source, struct contact *contact)
{
    *contact = (struct contact){0};
    if (source->address == NULL && source->scheduler_file != NULL) {
        TRY(read_file(source->scheduler_file, contact));
    } else {
        const char *address = source->address != NULL ? source->address : "127.0.0.1";
        TRY(parse_address(address, source->default_port, contact));
    }
    if (contact->tcp_address[0] == '\0' || contact->key.secret[0] != '\0') {
        return CC_OK;
    }
    return key_load(source->key_file, false, &contact->key);
}

const char *contact_address(const struct contact *contact)
{
    return contact->tcp_address[0] != '\0' ? contact->tcp_address : contact->local_address;
}

const char *contact_best_address(const struct contact *contact)
{
    /* A socket in a shared folder is seen on other machines too, but works only on its own. Its
     * name therefore ends in that machine's. */
    const char *path = after(contact->local_address, LOCAL_SCHEME);
    char host[CONTACT_HOST_SIZE] = "";
    gethostname(host, sizeof host - 1);
    struct stat info;
    bool is_ours = path != NULL && strcmp(strrchr(path, '/') + 1, host) == 0 &&
                   stat(path, &info) == 0 && info.st_uid == geteuid();
    return is_ours ? contact->local_address : contact_address(contact);
}

/* Of a scheduler on another machine we cannot tell. */
static bool runs_here(const struct contact *contact)
{
    const char *path = after(contact_best_address(contact), LOCAL_SCHEME);
    int fd = path != NULL ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) : -1;
    if (fd < 0) {
        return false;
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_copy(address.sun_path, sizeof address.sun_path, path);
    bool is_listening = connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
    close(fd);
    return is_listening;
}

cc_status contact_write_file(const struct contact *contact, const char *path)
{
    struct stat info;
    struct contact earlier = {0};
    if (stat(path, &info) == 0 && S_ISREG(info.st_mode) && read_file(path, &earlier) == CC_OK &&
        runs_here(&earlier)) {
        return status_set(CC_ERROR_SYSTEM,
                          "%s names the scheduler at %s, which still runs: shut that down, or "
                          "choose another scheduler_file",
                          path, contact_address(&earlier));
    }
    const char *key = contact->tcp_address[0] != '\0' ? contact->key.secret : NULL;
    json_t *json =
        json_pack("{s:i, s:s, s:s, s:s*}", "format", FILE_FORMAT, "address",
                  contact_address(contact), "local_address", contact->local_address, "key", key);
    char *text = json_dumps(json, JSON_INDENT(2));
    json_decref(json);
    if (text == NULL) {
        return status_no_memory();
    }
    size_t length = strlen(text);
    text[length] = '\n';
    cc_status status = file_publish(path, text, length + 1, FILE_REPLACE);
    free(text);
    return status;
}

void contact_remove_file(const struct contact *contact, const char *path)
{
    struct contact written = {0};
    if (read_file(path, &written) == CC_OK &&
        strcmp(written.local_address, contact->local_address) == 0) {
        unlink(path);
    }
}
