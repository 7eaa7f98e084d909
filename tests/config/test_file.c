/* Tests how options are read from YAML files, ours and Dask's. */
#include "tests/config/config_fixture.h"

#include "common/base/file.h"

#include <stdlib.h>

static const char *const spellings[] = {
    "n_workers: 2\njit_unspill: true\n",
    "\xef\xbb\xbfn_workers: 2\r\njit_unspill: yes\r\n",
    "n_workers: 2\rjit_unspill: on\r",
    "N-Workers: '2'\nJIT_UNSPILL: \"True\"",
    "n_workers:\u00a02\njit_unspill:\tY  # comment",
    "%YAML 1.1\n---\nn_workers: !!int 2\njit_unspill: 1\n...\n---\n",
    "{\"n_workers\": 2, \"jit_unspill\": true}",
    "nthreads: &two 2\nn_workers: *two\njit_unspill: true",
    "base: &base {n_workers: 7, jit_unspill: true}\n<<: *base\nn_workers: 2",
    "all:\n  a: &a {n_workers: 2}\n  b: &b {n_workers: 7, jit-unspill: true}\n<<: [*a, *b]",
    "a: &a {n_workers: 7, jit_unspill: true}\nb: &b {<<: *a, n-workers: 2}\n<<: *b",
};

START_TEST(a_file_as_people_save_it_reads_like_a_clean_one)
{
    assert_ok(load(spellings[_i]));
    ck_assert_int_eq(config->n_workers, 2);
    ck_assert(config->jit_unspill);
}
END_TEST

START_TEST(utf16_reads_in_either_byte_order_with_or_without_its_mark)
{
    static const uint16_t text[] = u"\ufeffname: caf\u00e9\r\n";
    size_t low = (size_t)_i % 2;
    unsigned char bytes[sizeof text];
    size_t size = 0;
    for (size_t i = (size_t)_i / 2; text[i] != 0; i++, size += 2) {
        bytes[size + low] = (unsigned char)(text[i] & 0xff);
        bytes[size + 1 - low] = (unsigned char)(text[i] >> 8);
    }
    assert_ok(file_publish("wide.yaml", bytes, size, FILE_REPLACE));
    assert_ok(cc_config_load(config, "wide.yaml"));
    ck_assert_str_eq(config->name, "caf\xc3\xa9");
}
END_TEST

static const char *const empty_files[] = {"", "\xef\xbb\xbf", "# nothing\n", "---\n", "{}", "null"};

START_TEST(an_empty_file_sets_nothing)
{
    assert_ok(load(empty_files[_i]));
    assert_ok(resolve());
    assert_option("n_workers", "'auto'");
    ck_assert_str_eq(logged, "");
}
END_TEST

static const struct {
    const char *file, *key, *expected;
} values[] = {
    {"cuda_visible_devices: [3, 1]", "cuda_visible_devices", "'3,1'"},
    {"cuda_visible_devices: []", "cuda_visible_devices", "''"},
    {"cpu_affinity: [0-3, [4, 6]]", "cpu_affinity", "['0-3','4,6']"},
    {"net_devices:\n- mlx5_0:1\n- mlx5_1:1", "ucx_net_devices", "['mlx5_0:1','mlx5_1:1']"},
    {"resources: {<<: {GPU: 1, MEM: 5}, GPU: 2}", "resources", "['GPU=2','MEM=5']"},
    {"worker_command: [app, a b, none]", "worker_command", "['app','a b','none']"},
    {"worker_command: >\n  app\n  --fast\n", "worker_command", "['app','--fast']"},
    {"plugins:\n# - a.so\n", "preload", "[]"},
    {"key_file: ~/key", "key_file", "'/home/me/key'"},
    {"key_file: keys/a", "key_file", "'keys/a'"},
    {"temporary-directory: ${SCRATCH}/dask", "local_directory", "'/scratch/me/dask'"},
    {"rmm_pool_size: ~", "pool_size", "null"},
    {"<<: {rmm_pool_size: 1GB}\npool_size: 2GB", "pool_size", "2000000000"},
    {"distributed:\n  comm:\n    timeouts: {connect: 1m}", "connect_timeout", "60"},
    {"distributed.comm:\n  timeouts.tcp: 5s", "heartbeat_timeout", "5"},
    {"distributed.scheduler.allowed_failures: 0", "allowed_failures", "0"},
    {"distributed.rmm.pool-size: null", "pool_size", "'auto'"},
    {"distributed-ucxx: {nvlink: false}", "enable_nvlink", "false"},
    {"distributed.worker.preload: [dask_cuda.initialize]\npreload: a.so", "preload", "['a.so']"},
    {"version: 1\ncompression: auto\nfuse_ave_width: 0\ntcp-timeout: 45", "heartbeat_timeout",
     "45"},
    {"rmm: {pool-size: 1GB}", "pool_size", "1000000000"},
    {"ucx: {cuda_copy: true, net-devices: 'mlx5_0:1'}", "ucx_net_devices", "['mlx5_0:1']"},
    {"distributed.comm.ucx: {net-devices: ''}", "ucx_net_devices", "'auto'"},
    {"distributed.comm.ucx: {net-devices: 'mlx5_0:1'}", "ucx_net_devices", "'auto'"},
    {"ucx: {nvlink: true}\ndistributed-ucxx: {nvlink: true}", "enable_nvlink", "true"},
    {"distributed: {rmm: {pool-size: 5B}}\ndistributed: {version: 2}", "pool_size", "5"},
    {"jobqueue: {pbs: {queue: a, queue: b, http_proxy: c, HTTP_PROXY: d}}\nname: e", "name", "'e'"},
    {"mine: {name: a}\nname: b\narray.chunk-size: 1MB", "name", "'b'"},
    {"gateway: {address: a, auth: {type: basic}}\nmine: 1\nname: b", "name", "'b'"},
    {"gateway:\n  # address: a\nmine: 1\nname: b", "name", "'b'"},
    {"gateway: {}\nmine: 1\nname: b", "name", "'b'"},
    {"gateway: null\nmine: 1\nname: b", "name", "'b'"},
    {"serves_distributed: true\ngateway:", "serves_distributed", "true"},
};

START_TEST(lists_paths_and_dask_keys_reach_their_option)
{
    assert_ok(load(values[_i].file));
    assert_option(values[_i].key, values[_i].expected);
}
END_TEST

START_TEST(the_rest_of_a_dask_file_gets_one_warning)
{
    assert_ok(load("array: {chunk-size: 128MiB}\n"
                   "processes: true\n"
                   "distributed:\n"
                   "  worker: {memory: {target: 0.6}}\n"
                   "  spill: false\n"
                   "  comm:\n"
                   "    require-encryption: false\n"
                   "    default-scheme: tcp\n"
                   "    tls: {ca-file: null}\n"));
    assert_ok(resolve());
    ck_assert_str_eq(logged, "ignoring Dask options that have no meaning here: array.chunk-size, "
                             "distributed.worker.memory.target, distributed.spill\n");
}
END_TEST

static const struct {
    const char *file, *message;
} mistakes[] = {
    {"name: a\nn_workers: two", "test.yaml:2: n_workers: 'two' is not a whole number"},
    {"name: a\nn_wrokers: 2", "test.yaml:2: n_wrokers: unknown key; the nearest is n_workers"},
    {"name: a\nnonsense: {}", "test.yaml:2: nonsense: unknown key"},
    {"cluster:\n  n_workers: 2", "test.yaml:2: cluster.n_workers: unknown key; n_workers belongs"},
    {"scheduler:\n  port: 2",
     "test.yaml:2: scheduler.port: unknown key; the nearest is scheduler_"},
    {"unused: &a {n_workers: 2}", "test.yaml:1: unused.n_workers: unknown key"},
    {"n_worker: &a 2\nnthreads: *a", "test.yaml:1: n_worker: unknown key"},
    {"nthreads: &a 2\nnonsense: *a", "test.yaml:2: nonsense: unknown key"},
    {"distributed.comm.timeouts.conect: 1", "the nearest is distributed.comm.timeouts.connect"},
    {"name: a\n\nname: b", "test.yaml:3: name: duplicate key; line 1"},
    {"pool_size: 1\nRMM-pool-size: 2", "test.yaml:2: RMM-pool-size: duplicate key; line 1"},
    {"connect_timeout: 1\ndistributed.comm.timeouts.connect: 2", "line 1 sets connect_timeout"},
    {"rmm: {pool-size: 1GB}\nrmm: {pool-size: 2GB}", "test.yaml:2: rmm.pool-size: duplicate"},
    {"array: {}\nn_wrokers: 2", "test.yaml:2: n_wrokers: unknown key"},
    {"distributed:\n  shceduler: {allowed-failures: 1}", "the nearest is distributed.scheduler.al"},
    {"rmm_async: true\nnonsense: 1", "test.yaml:2: nonsense: unknown key"},
    {"tls:\n  worker: {cert: a.pem}", "test.yaml:2: tls.worker.cert: there is no TLS here"},
    {"&key name: a\n*key : b", "name: duplicate key"},
    {"<<:\n  name: a\n  name: b", "test.yaml:3: name: duplicate key"},
    {"<<: {name: a}\n<<: {host: b}", "test.yaml:2: <<: duplicate key"},
    {"resources:\n  GPU: 1\n  GPU: 2", "test.yaml:3: GPU: duplicate key"},
    {"distributed:\n\tversion: 2", "test.yaml:2: YAML does not allow a tab"},
    {"name: a\n\thost: b", "test.yaml:2: YAML does not allow a tab"},
    {"```yaml\nname: a\n```", "test.yaml:1: YAML does not allow `"},
    {"name: a\n# caf\xe9\nhost: b", "test.yaml:2: invalid trailing UTF-8 octet; save the file as"},
    {"name: 'a\nhost: b\n", "quoted scalar, from line 1"},
    {"name: *absent", "test.yaml:1: found undefined alias"},
    {"name: \"a\\0b\"", "test.yaml:1: the text has a NUL"},
    {"name: a\n---\nname: b", "test.yaml:3: a second document"},
    {"n_workers=2", "test.yaml:1: expected lines of 'key: value'"},
    {"[a]: b", "test.yaml:1: a key must be a short name"},
    {"<<: 2", "test.yaml:1: << merges mappings only"},
    {"n_workers: [1, 2]", "test.yaml:1: n_workers: this option takes one value, not a list"},
    {"preload: {a: b}", "test.yaml:1: preload: this option takes text or a list"},
    {"preload:\n- a.so\n-\n", "test.yaml:1: preload: an item is empty"},
    {"cuda_visible_devices:\n", "test.yaml:1: cuda_visible_devices: a blank value is ambiguous"},
    {"processes: False", "test.yaml:1: processes: workers are always processes"},
    {"distributed:\n  comm: {require-encryption: yes}", "there is no TLS here"},
    {"distributed.comm.tls.worker: {key: a.pem}", "key_file"},
    {"distributed.comm.default-scheme: tls", "there is no TLS here"},
    {"security: {require_encryption: true}", "there is no TLS here"},
    {"a: &a [*a]", "in a circle"},
    {"&a {<<: *a}", "in a circle"},
};

START_TEST(a_mistake_is_refused_with_its_line_and_changes_nothing)
{
    assert_fails(load(mistakes[_i].file), CC_ERROR_CONFIG, mistakes[_i].message);
    assert_option("name", "null");
}
END_TEST

/* Each `line` is a format that gets its own number and the one before. */
static const struct {
    const char *line;
    int count;
    const char *message;
} floods[] = {
    {"# a comment that goes on\n", 50000, "larger than 1.00 MiB"},
    {"[", 1000000, "nested too deeply"},
    {"- ", 500000, "nested too deeply"},
    {"- 1\n", 200000, "too many entries"},
    {"- &a%d 1\n", 50000, "too many anchors"},
    {"%%TAG !t%d! t\n", 50000, "too many anchors or directives"},
    {"a%1$d: &a%1$d [*a%2$d, *a%2$d, *a%2$d, *a%2$d]\n", 25, "with its aliases expanded"},
    {"a%1$d: &a%1$d [*a%2$d]\n", 100, "aliases are nested too deeply"},
};

START_TEST(a_file_without_bounds_is_refused)
{
    FILE *file = fopen("flood.yaml", "we");
    ck_assert_ptr_nonnull(file);
    fputs(strchr(floods[_i].line, '*') != NULL ? "a0: &a0 x\n" : "", file);
    for (int i = 1; i <= floods[_i].count; i++) {
        fprintf(file, floods[_i].line, i, i - 1);
    }
    fclose(file);
    assert_fails(cc_config_load(config, "flood.yaml"), CC_ERROR_CONFIG, floods[_i].message);
}
END_TEST

START_TEST(a_file_that_cannot_be_read_is_a_configuration_error)
{
    assert_fails(cc_config_load(config, "~/absent.yaml"), CC_ERROR_CONFIG,
                 "/home/me/absent.yaml: No such file");
    assert_fails(cc_config_load(config, "$SCRATCH/a.yaml"), CC_ERROR_CONFIG, "/scratch/me/a.yaml");
    assert_fails(cc_config_load(config, "."), CC_ERROR_CONFIG, "Is a directory");
}
END_TEST

START_TEST(a_printed_configuration_loads_as_a_file)
{
    assert_ok(load("pool_size: 8.2GB\nresources: GPU=1\nconnect_timeout: 100ms\nprotocol: tcp"));
    assert_ok(resolve());
    FILE *file = fopen("printed.json", "we");
    assert_ok(config_print(config, file));
    fclose(file);
    cc_config *loaded;
    assert_ok(cc_config_create(&loaded));
    assert_ok(cc_config_load(loaded, "printed.json"));
    json_t *before = config_to_json(config);
    json_t *after = config_to_json(loaded);
    ck_assert(json_equal(before, after));
    json_decref(before);
    json_decref(after);
    cc_config_destroy(loaded);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("configuration files");
    TCase *tests = config_case(suite, "files");
    tcase_add_loop_test(tests, utf16_reads_in_either_byte_order_with_or_without_its_mark, 0, 4);
    add_table_test(tests, a_file_as_people_save_it_reads_like_a_clean_one, spellings);
    add_table_test(tests, an_empty_file_sets_nothing, empty_files);
    add_table_test(tests, lists_paths_and_dask_keys_reach_their_option, values);
    tcase_add_test(tests, the_rest_of_a_dask_file_gets_one_warning);
    add_table_test(tests, a_mistake_is_refused_with_its_line_and_changes_nothing, mistakes);
    add_table_test(tests, a_file_without_bounds_is_refused, floods);
    tcase_add_test(tests, a_file_that_cannot_be_read_is_a_configuration_error);
    tcase_add_test(tests, a_printed_configuration_loads_as_a_file);
    return suite;
}
