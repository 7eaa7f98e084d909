/* Calls that ask the scheduler something and wait for its reply. */
#include "client_state.h"

#include "file.h"
#include "sized.h"

#include <stdlib.h>

struct request {
    struct list link;
    uint64_t id;
    bool is_answered;
    cc_status status;
    char *text;
};

void requests_hear(cc_client *client, const struct message_outcome *reply)
{
    LIST_FOR_EACH (link, &client->requests) {
        struct request *request = CONTAINER_OF(link, struct request, link);
        if (request->id == reply->id && !request->is_answered) {
            request->is_answered = true;
            request->status = (cc_status)reply->status;
            request->text = calloc(1, reply->text.size + 1);
            if (request->text != NULL) {
                bytes_copy(request->text, reply->text);
            }
            pthread_cond_broadcast(&client->changed);
        }
    }
}

static cc_status await_reply(cc_client *client, const struct request *request)
{
    client_flush(client);
    while (!request->is_answered) {
        TRY(failure_raise(&client->failure));
        pthread_cond_wait(&client->changed, &client->lock);
    }
    if (request->text == NULL) {
        return status_no_memory();
    }
    return request->status == CC_OK ? CC_OK : status_set(request->status, "%s", request->text);
}

/* The caller frees `*answer`, unless it passes NULL for that. */
static cc_status ask(cc_client *client, struct message message, char **answer)
{
    pthread_mutex_lock(&client->lock);
    struct request request = {.id = ++client->last_request};
    message.subject.id = request.id;
    list_append(&client->requests, &request.link);
    cc_status status = client_post(client, message);
    if (status == CC_OK) {
        status = await_reply(client, &request);
    }
    list_remove(&request.link);
    if (status == CC_OK && answer != NULL) {
        *answer = request.text;
    } else {
        free(request.text);
    }
    return client_unlock(client, status);
}

cc_status cc_describe(cc_client *client, char **json)
{
    REQUIRE(client);
    REQUIRE(json);
    *json = NULL;
    return ask(client, message_subject(MESSAGE_DESCRIBE, 0), json);
}

cc_status cc_shutdown(cc_client *client)
{
    REQUIRE(client);
    return ask(client, message_subject(MESSAGE_SHUTDOWN, 0), NULL);
}

cc_status cc_upload_plugin(cc_client *client, const char *path)
{
    REQUIRE(client);
    REQUIRE(path);
    char *image;
    size_t size;
    if (file_read(path, MAX_PLUGIN_SIZE, &image, &size) != CC_OK) {
        return CC_ERROR_PLUGIN;
    }
    struct message upload = {MESSAGE_PLUGIN, .plugin = {0, bytes_of_text(path), {image, size}}};
    cc_status status = ask(client, upload, NULL);
    free(image);
    return status;
}
