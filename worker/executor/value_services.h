/* The services of a cc_call that concern live values. function.h describes them. */
#pragma once

#include "worker/interface/job.h"

cc_status value_services_set(cc_call *call, size_t output, const cc_value *value);
cc_status value_services_attach(cc_call *call, size_t input, const cc_value *value);
void *value_services_find(cc_call *call, size_t input);
bool value_services_take(cc_call *call, size_t input);
bool value_services_is_wanted(cc_call *call, size_t output);
bool value_services_has_reader(cc_call *call, size_t output);

/* Gives up the value that the job has set for the output, if there is one. */
void value_services_unset(struct job *job, struct job_object *output);
