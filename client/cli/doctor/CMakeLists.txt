cudacluster_library(cc_doctor
    SOURCES checkup.c checkup_report.c cpu_load.c diagnosis.c trial.c
    USES cc_client cc_terminal)
