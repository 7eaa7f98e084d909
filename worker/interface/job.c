/* Keeps an object's metadata and what functions see of it in step. */
#include "worker/interface/job.h"

cc_status job_object_set_metadata(struct job_object *object, struct bytes metadata)
{
    struct blob *copy = metadata.size != 0 ? blob_create(metadata) : NULL;
    if (metadata.size != 0 && copy == NULL) {
        return status_no_memory();
    }
    blob_release(object->metadata);
    object->metadata = copy;
    object->view.metadata = copy != NULL ? blob_text(copy) : NULL;
    object->view.metadata_size = metadata.size;
    size_t prefix_size = sizeof CC_ENCODED_METADATA - 1;
    object->is_encoded = metadata.size >= prefix_size &&
                         memcmp(object->view.metadata, CC_ENCODED_METADATA, prefix_size) == 0;
    return CC_OK;
}
