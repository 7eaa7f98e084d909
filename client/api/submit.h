/* Submits tasks for the library's other calls. */
#pragma once

#include <cudacluster/task.h>

/* Works like cc_submit(), but takes no heed of the client's credit. It is for the later tasks of a
 * call that must not time out once its first may be running. */
cc_status submit_past_credit(cc_client *client, const cc_task *task, cc_future *outputs);
