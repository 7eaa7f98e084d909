/* Parses addresses, reads and writes the scheduler file, and explains why a scheduler is out of
 * reach. */
#include "common/zmq/contact.h"

#include "common/base/file.h"
#include "common/base/host_port.h"
#include "common/base/macros.h"
#include "common/base/text.h"
#include "common/os/network.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define LOCAL_SCHEME "ipc://"

enum { FILE_FORMAT = 1 };

/* Returns what follows `prefix` in `text`, or NULL if it does not begin so. */
static const char *after(const char *text, const char *prefix)
{
    return text_starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}

void contact_set_tcp_address(struct contact *contact, const char *host, int port)
{
    text_copy(contact->host, sizeof contact->host, host);
    contact->tcp_address[0] = '\0';
    text_append(contact->tcp_address, sizeof contact->tcp_address, "tcp://%s",
                host_port_format(host, port).text);
}

static cc_status parse_address(const char *address, int default_port, struct contact *contact)
{
    const char *path = after(address, LOCAL_SCHEME "/");
    path = path != NULL ? path : after(address, GATEWAY_SCHEME "/");
    if (path != NULL && strlen(address) < CONTACT_ADDRESS_SIZE) {
        contact->local_address[0] = '\0';
        text_append(contact->local_address, sizeof contact->local_address, LOCAL_SCHEME "/%s",
                    path);
        return CC_OK;
    }
    const char *rest = host_port_skip_scheme(address);
    if (host_port_is_ambiguous(rest)) {
        return status_set(CC_ERROR_CONFIG,
                          "'%s' may end in a port or not: write tcp://[IPV6]:PORT or [IPV6]",
                          address);
    }
    struct host_port parsed;
    bool is_valid = host_port_parse(rest, &parsed) && parsed.host[0] != '\0';
    int port = is_valid && parsed.port != HOST_PORT_NO_PORT ? parsed.port : default_port;
    if (!is_valid || port == 0) {
        return status_set(CC_ERROR_CONFIG,
                          "'%s' is not a scheduler's address, such as tcp://HOST:8786", address);
    }
    contact_set_tcp_address(contact, parsed.host, port);
    return CC_OK;
}

cc_status contact_check_address(const char *address)
{
    return parse_address(address, 1, &(struct contact){0});
}

static cc_status parse_file(const char *text, struct contact *contact)
{
    json_error_t error;
    const char *past_byte_order_mark = after(text, "\ufeff");
    json_auto_t *json =
        json_loads(past_byte_order_mark != NULL ? past_byte_order_mark : text, 0, &error);
    if (json == NULL) {
        /* Jansson's message would quote the text, which might be the key. */
        return status_set(CC_ERROR_CONFIG, "line %d is not JSON", error.line);
    }
    const char *address = NULL;
    const char *local_address = NULL;
    const char *key = NULL;
    if (json_unpack_ex(json, &error, 0, "{s:s, s?s, s?s}", "address", &address, "local_address",
                       &local_address, "key", &key) != 0) {
        return status_set(CC_ERROR_CONFIG, "%s", error.text);
    }
    TRY(parse_address(address, 0, contact));
    if (local_address != NULL) {
        TRY(parse_address(local_address, 0, contact));
    }
    if (key != NULL && key_parse(key, &contact->key) != CC_OK) {
        return status_wrap(CC_ERROR_CONFIG, "key");
    }
    return CC_OK;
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

static const char *endpoint_of(const struct contact *contact)
{
    return contact->tcp_address[0] != '\0' ? contact->tcp_address : contact->local_address;
}

void contact_announce_gateway(struct contact *contact)
{
    contact->gateway_address[0] = '\0';
    text_append(contact->gateway_address, sizeof contact->gateway_address, GATEWAY_SCHEME "%s",
                strstr(endpoint_of(contact), "://") + strlen("://"));
}

const char *contact_address(const struct contact *contact)
{
    return contact->gateway_address[0] != '\0' ? contact->gateway_address : endpoint_of(contact);
}

/* A socket in a shared folder is seen on other machines too, but works only on its own. Its name
 * therefore ends in that machine's. Returns NULL without a socket. */
static const char *machine_of(const struct contact *contact)
{
    const char *path = after(contact->local_address, LOCAL_SCHEME);
    return path != NULL ? strrchr(path, '/') + 1 : NULL;
}

static bool is_this_machine(const char *name)
{
    char host[CONTACT_HOST_SIZE] = "";
    gethostname(host, sizeof host - 1);
    return strcmp(name, host) == 0;
}

const char *contact_local_path(const char *local_address)
{
    const char *path = after(local_address, LOCAL_SCHEME);
    struct stat info;
    bool is_ours = path != NULL && path[0] == '/' && is_this_machine(strrchr(path, '/') + 1) &&
                   stat(path, &info) == 0 && info.st_uid == geteuid();
    return is_ours ? path : NULL;
}

const char *contact_best_address(const struct contact *contact)
{
    return contact_local_path(contact->local_address) != NULL ? contact->local_address
                                                              : endpoint_of(contact);
}

/* The address is on this machine, so the answer comes at once. */
static bool accepts_connections(const struct sockaddr *address, socklen_t size)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return false;
    }
    /* A listener whose queue is full would keep us waiting. */
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 1}, sizeof(struct timeval));
    bool is_listening = connect(fd, address, size) == 0 || errno == EAGAIN || errno == EINPROGRESS;
    close(fd);
    return is_listening;
}

/* Returns whether the scheduler runs on this machine. One on another machine cannot be checked. */
static bool runs_here(const struct contact *contact)
{
    const char *path = after(contact_best_address(contact), LOCAL_SCHEME);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_copy(address.sun_path, sizeof address.sun_path, path != NULL ? path : "");
    return path != NULL && accepts_connections((struct sockaddr *)&address, sizeof address);
}

/* A tunnel, or a container that shares its host's network, has another machine's loopback port. */
static bool answers_on_loopback(const struct contact *contact)
{
    union socket_address address;
    const char *colon = strrchr(contact->tcp_address, ':');
    return colon != NULL && network_resolve(contact->host, colon + 1, &address) == CC_OK &&
           accepts_connections(&address.any, sizeof address);
}

cc_status contact_check_reach(const struct contact *contact)
{
    const char *machine = machine_of(contact);
    bool is_open = contact->tcp_address[0] != '\0' && !network_is_loopback(contact->host);
    if (is_open || machine == NULL || is_this_machine(machine) || runs_here(contact) ||
        answers_on_loopback(contact)) {
        return CC_OK;
    }
    return status_set(CC_ERROR_CONNECTION,
                      "the scheduler on %s listens only on loopback (%s), so this machine cannot "
                      "reach it: start it with --interface, or with --host and an address that "
                      "other machines reach",
                      machine, contact_address(contact));
}

const char *contact_explain_silence(const struct contact_source *source,
                                    const struct contact *contact)
{
    bool is_remote = source->address != NULL && contact->host[0] != '\0' &&
                     !network_is_loopback(contact->host) && strcmp(contact->host, "localhost") != 0;
    return is_remote
               ? "; one that was started without --interface or --host listens only on loopback"
               : "";
}

bool contact_prefers_advertised(const char *dialled, const char *advertised)
{
    struct network_interface route;
    struct network_interface advertised_route;
    if (dialled[0] == '\0') {
        return true;
    }
    if (advertised[0] == '\0' || network_is_loopback(advertised) ||
        strcmp(dialled, advertised) == 0 || network_find_route(dialled, &route) != CC_OK ||
        network_find_route(advertised, &advertised_route) != CC_OK) {
        return false;
    }
    return network_is_loopback(route.address)
               ? strcmp(advertised_route.address, advertised) == 0
               : network_family(route.address) != network_family(advertised);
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
    json_auto_t *json =
        json_pack("{s:i, s:s, s:s, s:s*}", "format", FILE_FORMAT, "address",
                  contact_address(contact), "local_address", contact->local_address, "key", key);
    char *text = json_dumps(json, JSON_INDENT(2));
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
