/* Prints a checkup for people: the facts, and last, where the eye lands, the findings. */
#ifndef DOCTOR_CHECKUP_REPORT_H
#define DOCTOR_CHECKUP_REPORT_H

#include "diagnosis.h"

void checkup_report_print(const struct checkup *checkup, const struct diagnosis *diagnosis);

#endif
