/* Measures how busy the CPUs are that this process may use. The load average would not do: it lags
 * by a minute, and counts the whole machine where a batch job has only a part. */
#pragma once

/* Watches the CPUs for 0.2 s. Returns a load from 0 to 1, or a negative number if it is unknown. */
double cpu_load_measure(void);
