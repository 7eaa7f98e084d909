/* Matches each of the scheduler's replies to the request that a thread is waiting on. */
#include "client/state/requests.h"

#include "client/state/outbox.h"
#include "client/state/watcher.h"

struct request {
    struct list link; /* A request leaves the client's list when it is answered. */
    uint64_t id;
    cc_status status;
    struct blob *answer;
};

void requests_handle_reply(cc_client *client, const struct message_outcome *reply)
{
    LIST_FOR_EACH (link, &client->requests) {
        struct request *request = CONTAINER_OF(link, struct request, link);
        if (request->id == reply->id) {
            list_remove(link);
            request->status = (cc_status)reply->status;
            request->answer = blob_create(reply->text);
            watchers_notify(client, &client->changes, NULL);
        }
    }
}

cc_status requests_ask_locked(cc_client *client, struct message message, int64_t deadline,
                              struct blob **answer)
{
    struct request request = {.id = ++client->last_request};
    message.subject.id = request.id;
    TRY(outbox_post(client, &message));
    list_append(&client->requests, &request.link);
    while (!list_is_empty(&request.link) && client_await_reply(client, deadline)) {
    }
    if (!list_is_empty(&request.link)) {
        list_remove(&request.link);
        TRY(failure_raise(&client->failure));
        return status_set(CC_ERROR_TIMEOUT, "the scheduler has not answered yet");
    }
    if (request.answer == NULL) {
        return status_no_memory();
    }
    if (request.status != CC_OK) {
        status_format("%s", blob_text(request.answer));
    } else if (answer != NULL) {
        *answer = blob_retain(request.answer);
    }
    blob_release(request.answer);
    return request.status;
}

cc_status requests_ask(cc_client *client, struct message message, int64_t deadline,
                       struct blob **answer)
{
    client_lock(client);
    return client_unlock(client, requests_ask_locked(client, message, deadline, answer));
}

cc_status requests_upload(cc_client *client, const char *name, struct bytes image)
{
    struct message upload = {MESSAGE_PLUGIN, .plugin = {0, bytes_of_text(name), image}};
    return requests_ask(client, upload, CLOCK_NEVER, NULL);
}
