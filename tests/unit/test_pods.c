/* The names of pods and containers, and the requests of pods. */
#include "support.h"

#include <math.h>
#include <sys/stat.h>

#include "base/text.h"
#include "fleet/pods/directory.h"
#include "fleet/pods/guess.h"
#include "fleet/pods/requests.h"

#define ID "3f4e9a1b7c2d8e5f60718293a4b5c6d7e8f90123456789abcdef0123456789ab"
#define UID "0b8e2f1c-5d3a-4c7e-9f10-2a6b4c8d0e12"
#define FIFTY "a-name-that-is-so-long-that-it-takes-fifty-letters"

static struct kt_error err;

static void assert_guess(const char *name, size_t length, const char *workload)
{
    require(length == strlen(workload) && kt_starts_with(name, workload), "%s gave %.*s", name,
            (int)length, name);
}

static void replicas_share_a_workload(void **state)
{
    static const char *const pods[][2] = {
        {"coredns-5dd5756b68-x7k2p", "coredns"},
        {"api-v2-66b6c48dd5-24567", "api-v2"},
        {"kube-proxy-9xz4w", "kube-proxy"},
        {"backup-29012345-b7x4q", "backup"},
        {"train-29012345-17-b7x4q", "train"},
        {"kafka-12", "kafka"},
        {"my-nginx", "my-nginx"},
        {"x7k2p", "x7k2p"},
        {FIFTY "-5dd5756x7k2p", FIFTY},
        {FIFTY "-andmorex7k2p", FIFTY "-andmore"},
    };
    static const char *const containers[][2] = {
        {"blog-app-1", "blog-app"},
        {"blog_app_2", "blog_app"},
        {"web.3.q1w2e3r4t5y6u7i8o9p0a1s2d", "web"},
        {"redis-6379", "redis-6379"},
        {"_1", "_1"},
    };

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(pods); i++)
        assert_guess(pods[i][0], kt_guess_from_pod(pods[i][0]), pods[i][1]);
    for (size_t i = 0; i < KT_COUNT_OF(containers); i++)
        assert_guess(containers[i][0], kt_guess_from_container(containers[i][0]), containers[i][1]);
    assert_guess("etcd-node-1", kt_guess_from_static_pod("etcd-node-1", "Node-1"), "etcd");
    assert_guess("etcd-node-1", kt_guess_from_static_pod("etcd-node-1", "ode-1"), "etcd-node-1");
}

static void any_name_gives_a_workload(void **state)
{
    uint64_t seed = 3;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        const size_t length = 1 + test_random(&seed) % 64;
        KT_AUTO_FREE char *name = calloc(1, length + 1);
        require(name, "no memory");
        for (size_t i = 0; i < length; i++)
            name[i] = "-._4567bcx"[test_random(&seed) % 10];
        assert_in_range(kt_guess_from_pod(name), 1, length);
        assert_in_range(kt_guess_from_container(name), 1, length);
    }
}

static void await_name(struct kt_directory *directory, const char *pod, const char *expected)
{
    const struct kt_label ids[] = {{"pod", pod}, {"container", ID}};
    char name[1024] = "";

    for (int tries = 0; tries < 6000 && strcmp(name, expected) != 0; tries++, usleep(5000)) {
        struct kt_workload workload;
        kt_workload_of_ids(&workload, directory, (struct kt_labels){ids + !pod, 2 - !pod});
        kt_workload_full_name(kt_workload_labels(&workload), name, sizeof(name));
    }
    assert_string_equal(name, expected);
}

/* The watcher's own period is longer than await_name waits, so only its watches can pass this. */
static void names_are_followed_as_their_files_come_and_go(void **state)
{
    KT_AUTO_FREE char *logs = strdup(test_path("var/log/pods/"));
    KT_AUTO_FREE char *docker = strdup(test_path("lib/docker"));
    KT_AUTO_FREE char *podman = strdup(test_path("storage"));
    const struct kt_pod_options options = {logs, docker, .podman_root = podman};
    struct kt_directory *directory;
    char link[PATH_MAX];

    (void)state;
    assert_ok(kt_directory_open(&options, "node", &(struct kt_notices){0}, &directory, &err));
    test_write_text("var/log/pods/ns_" FIFTY FIFTY FIFTY FIFTY "_" UID "/app/0.log", "");
    await_name(directory, UID, "ns/" FIFTY FIFTY FIFTY FIFTY);
    test_write_text("var/log/containers/not-a-link", "");
    snprintf(link, sizeof(link), "%s/%.251s.log", test_path("var/log/containers"),
             FIFTY FIFTY FIFTY FIFTY "_ns_app-" ID);
    assert_false(symlink("/var/log/pods/ns_" FIFTY FIFTY FIFTY FIFTY "_" UID "/app/0.log", link));
    await_name(directory, UID, "ns/" FIFTY FIFTY FIFTY FIFTY "/app");
    assert_false(unlink(link));

    test_write_text("lib/docker/containers/" ID "/config.v2.json", "{\"Name\":\"/3f4e_web-1\"}");
    await_name(directory, NULL, "3f4e_web-1");
    test_write_text("lib/docker/containers/" ID "/config.v2.json",
                    "{\"Name\":\"/web-1\",\"HasBeenStartedBefore\":true}");
    await_name(directory, NULL, "web-1");
    test_write_text("storage/vfs-containers/containers.json",
                    "[{\"id\":\"other\"},{\"id\":\"" ID "\",\"names\":[\"pm\"]},{\"id\":");
    await_name(directory, NULL, "pm");
    await_name(directory, UID, "ns/" FIFTY FIFTY FIFTY FIFTY "/app");
    directory->free(directory);
}

static void quantities_are_read_as_kubernetes_writes_them(void **state)
{
    static const struct {
        const char *text;
        double amount;
    } good[] = {{"250m", 0.25}, {"1.5", 1.5},    {"128Mi", 0x1p27}, {"129e6", 129e6},
                {"1E", 1e18},   {"1Ei", 0x1p60}, {"2k", 2000},      {"0", 0}};
    static const char *const bad[] = {"", "Mi", "-1", "1K", "nan", "inf", "0x10", "1e999", " 1"};
    double amount;

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(good); i++)
        require(kt_parse_quantity(good[i].text, &amount) && amount == good[i].amount, "%s",
                good[i].text);
    for (size_t i = 0; i < KT_COUNT_OF(bad); i++)
        require(!kt_parse_quantity(bad[i], &amount), "'%s' was taken", bad[i]);
}

static void a_weight_gives_its_request_within_one_step(void **state)
{
    (void)state;
    for (uint64_t millicores = 0; millicores <= 128000; millicores++) {
        const uint64_t shares = KT_MAX(millicores * 1024 / 1000, 2);
        const double found = 1000 * kt_cpus_of_weight(1 + (shares - 2) * 9999 / 262142);
        require(fabs(found - (double)millicores) < (millicores % 50 ? 29 : 1e-6),
                "%d millicores gave %f", (int)millicores, found);
    }
}

/* The text has apostrophes for its quotes. */
static int read_list(const char *text, size_t size, struct kt_map *requests)
{
    KT_AUTO_FREE char *json = strndup(text, size);

    require(json, "no memory");
    for (char *quote; (quote = strchr(json, '\''));)
        *quote = '"';
    KT_AUTO_FCLOSE FILE *stream = fmemopen(json, size, "r");
    kt_map_free(requests, free);
    return kt_requests_read(stream, requests, &err);
}

static void assert_request(const struct kt_map *requests, const char *pod, const char *container,
                           struct kt_resources expected)
{
    const struct kt_resources *found = kt_requests_find(requests, pod, container);

    require(found && found->cpus == expected.cpus && found->bytes == expected.bytes, "%s/%s", pod,
            container);
}

static void a_pod_requests_what_its_running_containers_do(void **state)
{
    static const char list[] =
        "{'kind':'PodList','items':[{'spec':{'initContainers':["
        "{'name':'once','resources':{'requests':{'cpu':'8'}}},"
        "{'name':'side','restartPolicy':'Always','resources':{'requests':{'cpu':'250m'}}}],"
        "'containers':[{'name':'app','env':[{'name':'resources'}],'resources':{'limits':{'cpu':'4'}"
        ",'requests':{'cpu':'1','memory':'1Ki'}}},{'name':'bare','resources':{}}]},"
        "'metadata':{'annotations':{'uid':'b'},'uid':'a'}},"
        "{'metadata':{'uid':'b'},'spec':{'containers':null,'resources':{'requests':{'cpu':'2'}}}},"
        "{'metadata':{'uid':'c'},'spec':{'resources':{'requests':{'cpu':'much'}}}}]}";
    struct kt_map requests = {0};

    (void)state;
    assert_ok(read_list(list, strlen(list), &requests));
    assert_request(&requests, "a", "", (struct kt_resources){1.25, 1024});
    assert_request(&requests, "a", "once", (struct kt_resources){8, 0});
    assert_request(&requests, "a", "bare", (struct kt_resources){0, 0});
    assert_request(&requests, "b", "", (struct kt_resources){2, 0});
    assert_null(kt_requests_find(&requests, "c", ""));
    for (size_t size = 1; size < strlen(list); size++)
        assert_int_equal(read_list(list, size, &requests), -1);
    assert_ok(read_list("{'items': null}", strlen("{'items': null}"), &requests));
    assert_fails_with(read_list("{}", 2, &requests), "no list of pods");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replicas_share_a_workload),
        cmocka_unit_test(any_name_gives_a_workload),
        cmocka_unit_test(names_are_followed_as_their_files_come_and_go),
        cmocka_unit_test(quantities_are_read_as_kubernetes_writes_them),
        cmocka_unit_test(a_weight_gives_its_request_within_one_step),
        cmocka_unit_test(a_pod_requests_what_its_running_containers_do),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
