#include "foreground.h"

#include "file.h"
#include "log.h"
#include "macros.h"
#include "text.h"

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static sem_t wakes;
static atomic_bool is_signalled;

static void on_signal(int number)
{
    (void)number;
    atomic_store(&is_signalled, true);
    sem_post(&wakes);
}

cc_status foreground_enter(const char *pid_file)
{
    sem_init(&wakes, 0, 0);
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    struct sigaction inherited;
    if (sigaction(SIGHUP, NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN) {
        sigaction(SIGHUP, &action, NULL); /* unless it runs under nohup */
    }
    /* A log that has lost its reader must not keep us from cleaning up. */
    signal(SIGPIPE, SIG_IGN);
    if (pid_file == NULL) {
        return CC_OK;
    }
    char line[24] = "";
    text_append(line, sizeof line, "%d\n", (int)getpid());
    TRY(file_publish(pid_file, line, strlen(line), FILE_REPLACE));
    chmod(pid_file, 0644);
    return CC_OK;
}

void foreground_leave(const char *pid_file)
{
    if (pid_file != NULL) {
        unlink(pid_file);
    }
}

bool foreground_sleep(void)
{
    sem_wait(&wakes);
    return !atomic_load(&is_signalled);
}

void foreground_wake(void *unused)
{
    (void)unused;
    sem_post(&wakes);
}

int foreground_report(cc_status status)
{
    if (status != CC_OK) {
        log_error("%s", cc_last_error());
    }
    return status_exit_code(status);
}
