/* cudacluster-bench. Each case runs in a process of its own, and this one stays out of CUDA, so
 * that no case inherits a context, a loaded library or a failure from another. */
#include "common/base/macros.h"
#include "tests/bench/bench.h"
#include "tests/bench/require.h"
#include "tests/bench/session.h"

#include <ctype.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, DEFAULT_TIMEOUT = 300, MAX_NUMBER = 1 << 30 };

static const struct bench_case {
    const char *name;
    void (*run)(const struct bench *bench);
    const char *help;
} cases[] = {
    {"startup", case_startup, "Start N workers, and run a task on each (1, 8 and 16)"},
    {"tasks", case_tasks, "N independent empty tasks (100000; 1000000)"},
    {"chain", case_chain, "N tasks that each read the one before (100000)"},
    {"replay", case_replay, "A recorded chain of N kernels, launched up to 1000 times (1000)"},
    {"round-trip", case_round_trip, "Submit a task and wait for its value, N times (5000)"},
    {"stencil", case_stencil, "The shortest tasks that are 50% efficient, in N steps (1000)"},
    {"transpose-sum", case_transpose_sum, "sum(x + x.T) for N x N doubles (20000; 4000)"},
    {"transfer", case_transfer, "N objects from worker to worker (64; 16)"},
    {"allreduce", case_allreduce, "N allreduces on two workers, of 4 KiB (1000) and 64 MiB (30)"},
    {"serving", case_serving, "1, 4, 16 and 64 threads that each make N requests (500)"},
    {"spill", case_spill, "transpose-sum with room for 5/18 of x (30000; 6000)"},
    {"scale", case_scale, "The scheduler's core: N tasks on N / 10000 workers (10000000)"},
};

static void print_help(void)
{
    puts("Usage: cudacluster-bench CASE... [OPTIONS]\n\n"
         "Times cudacluster beside a baseline, checks the results, and prints medians.\n\n"
         "Cases, with the default of N (on a GPU; on the host, if that differs):");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        printf("  %-18s  %s\n", cases[i].name, cases[i].help);
    }
    printf(
        "  all                 Each of them\n\n"
        "Options:\n"
        "  --device cuda|host  By default the first GPU, or the host if there is none\n"
        "  --json              Print one JSON object for each measurement\n"
        "  --size N            See the cases\n"
        "  --tile N            The side of a tile in transpose-sum (1000) and spill (N / 12)\n"
        "  --bytes N           The size of an object in transfer (256 MiB; 16 MiB) and allreduce\n"
        "  --dashboard         In tasks, also time what an open dashboard costs\n"
        "  --repeats N         How many timings a median is taken of\n"
        "  --timeout SECONDS   Give up a case after so long (%d)\n"
        "  --help, --version\n",
        DEFAULT_TIMEOUT);
}

static _Noreturn void misuse(const char *problem, const char *word)
{
    fprintf(stderr, "cudacluster-bench: %s '%s'; see --help\n", problem, word);
    exit(EXIT_USAGE);
}

static size_t parse_number(const char *text)
{
    char *end = NULL;
    unsigned long number = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end != '\0' || number == 0 || number > MAX_NUMBER) {
        misuse("expected a whole number from 1 to 2^30, not", text);
    }
    return number;
}

static const char *parse_device(const char *text)
{
    if (strcmp(text, "cuda") != 0 && strcmp(text, "host") != 0) {
        misuse("the device is cuda or host, not", text);
    }
    return text;
}

static void parse_options(int argc, char **argv, struct bench *bench, size_t *timeout)
{
    static const struct option options[] = {
        {"device", required_argument, NULL, 'd'},
        {"json", no_argument, NULL, 'j'},
        {"size", required_argument, NULL, 's'},
        {"tile", required_argument, NULL, 't'},
        {"bytes", required_argument, NULL, 'b'},
        {"repeats", required_argument, NULL, 'r'},
        {"timeout", required_argument, NULL, 'T'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {"dashboard", no_argument, NULL, 'D'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'd':
            bench->device = parse_device(optarg);
            break;
        case 'j':
            bench->as_json = true;
            break;
        case 'D':
            bench->with_dashboard = true;
            break;
        case 's':
            bench->size = parse_number(optarg);
            break;
        case 't':
            bench->tile = parse_number(optarg);
            break;
        case 'b':
            bench->bytes = parse_number(optarg);
            break;
        case 'r':
            bench->repeats = parse_number(optarg);
            break;
        case 'T':
            *timeout = parse_number(optarg);
            break;
        case 'h':
            print_help();
            exit(EXIT_SUCCESS);
        case 'v':
            printf("cudacluster-bench %s\n", cc_version());
            exit(EXIT_SUCCESS);
        default:
            misuse(option == ':' ? "a value must follow" : "there is no option", argv[optind - 1]);
        }
    }
}

/* Bit I stands for cases[I]. */
static unsigned parse_case(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (strcmp(name, cases[i].name) == 0) {
            return 1U << i;
        }
    }
    if (strcmp(name, "all") != 0) {
        misuse("there is no case", name);
    }
    return ~0U;
}

/* These facts come from a worker. They are in memory that is shared with the child process that
 * starts it. */
static struct probe {
    cc_device device;
    struct worker_facts worker;
} * probe;

static void take_survey(const struct bench *bench)
{
    struct session session = session_start(bench->device, 1, NULL);
    *probe = (struct probe){session.device, session_describe(&session, 0)};
    session_stop(&session);
}

static bool run_apart(const struct bench *bench, void (*run)(const struct bench *), size_t timeout)
{
    pid_t pid = fork();
    require_system(pid >= 0, "start a process");
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        alarm((unsigned)timeout);
        run(bench);
        exit(EXIT_SUCCESS);
    }
    int status = 0;
    require_system(waitpid(pid, &status, 0) == pid, "wait for a process");
    if (status != 0) {
        int signal_number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        fprintf(stderr, "cudacluster-bench: %s failed%s%s\n", bench->name,
                signal_number != 0 ? ": " : "",
                signal_number == SIGALRM ? "--timeout ran out"
                : signal_number != 0     ? strsignal(signal_number)
                                         : "");
    }
    return status == 0;
}

static bool learn_device(struct bench *bench, size_t timeout)
{
    probe = mmap(NULL, sizeof *probe, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require_system(probe != MAP_FAILED, "map memory");
    bench->name = "starting a cluster";
    if (!run_apart(bench, take_survey, timeout)) {
        return false;
    }
    bench->on_gpu = probe->device == CC_DEVICE_CUDA;
    bench->device = bench->on_gpu ? "cuda" : "host";
    bench->worker = probe->worker;
    return true;
}

int main(int argc, char **argv)
{
    struct bench bench = {.device = "auto"};
    size_t timeout = DEFAULT_TIMEOUT;
    parse_options(argc, argv, &bench, &timeout);
    if (optind == argc) {
        misuse("name a case, such as", "all");
    }
    unsigned chosen = 0;
    for (int i = optind; i < argc; i++) {
        chosen |= parse_case(argv[i]);
    }
    if (!learn_device(&bench, timeout)) {
        return EXIT_FAILURE;
    }
    bool all_ran = true;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        bench.name = cases[i].name;
        if ((chosen & (1U << i)) != 0 && !run_apart(&bench, cases[i].run, timeout)) {
            all_ran = false;
        }
    }
    return all_ran ? EXIT_SUCCESS : EXIT_FAILURE;
}
