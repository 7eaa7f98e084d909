/* A client's calls on properties. It reads them from its own copy, which the I/O thread keeps. */
#include "client/state/requests.h"
#include "client/state/watcher.h"
#include "common/base/sized.h"

cc_status cc_set_property(cc_client *client, const char *name, const void *value, size_t size)
{
    REQUIRE(client);
    REQUIRE(name);
    REQUIRE_ARRAY(value, size);
    struct message message = {MESSAGE_PROPERTY,
                              .property = {.name = bytes_of_text(name), .value = {value, size}}};
    TRY(property_check(&message.property));
    return requests_ask(client, message, CLOCK_NEVER, NULL);
}

cc_status cc_get_property(cc_client *client, const char *name, void *value, size_t capacity,
                          size_t *size, double timeout)
{
    REQUIRE(client);
    REQUIRE(name);
    REQUIRE_ARRAY(value, capacity);
    REQUIRE(size);
    const struct message_property wanted = {.name = bytes_of_text(name)};
    TRY(property_check(&wanted));
    int64_t deadline = deadline_after(timeout);
    client_lock(client);
    while (property_table_find(&client->properties, wanted.name) == NULL &&
           client_await_change(client, deadline)) {
    }
    cc_status status = failure_raise(&client->failure);
    if (status == CC_OK) {
        status = property_table_read(&client->properties, name, value, capacity, size);
    }
    return client_unlock(client, status == CC_ERROR_NAME ? CC_ERROR_TIMEOUT : status);
}

cc_status cc_watch_properties(cc_client *client, cc_property_callback *callback, void *user)
{
    REQUIRE(client);
    REQUIRE(callback);
    client_lock(client);
    if (client->property_watch.callback != NULL) {
        return client_unlock(
            client, status_set(CC_ERROR_ARGUMENT, "the client's properties are watched already"));
    }
    client->property_watch = (struct property_watch){callback, user};
    return client_unlock(client, CC_OK);
}
