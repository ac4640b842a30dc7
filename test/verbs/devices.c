/* The stand-in for libibverbs: what it lists, opens, refuses and passes on. */
#include "support/unit.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <metaroce/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Two devices on loopback, with a port that no other run of this test has. */
static void configure_two_devices(void)
{
    char text[256];

    snprintf(text, sizeof(text),
             "driver = udp\nudp_port = %d\n"
             "[device left]\naddress = 127.77.0.1\n[device right]\naddress = 127.77.0.2\n",
             10000 + getpid() % 20000);
    setenv("METAROCE_CONFIG", test_file("two.ini", text), 1);
}

static struct ibv_context *open_first(void)
{
    struct ibv_device **list = ibv_get_device_list(NULL);

    ck_assert_ptr_nonnull(list);
    struct ibv_context *context = ibv_open_device(list[0]);
    ibv_free_device_list(list);
    return context;
}

static const char *capture_stderr(void)
{
    const char *path = test_file("stderr", "");

    ck_assert_int_eq(dup2(open(path, O_WRONLY | O_CLOEXEC), STDERR_FILENO), STDERR_FILENO);
    return path;
}

static void assert_file_contains(const char *path, const char *part)
{
    char text[1024] = "";

    ck_assert_int_gt(read(open(path, O_RDONLY | O_CLOEXEC), text, sizeof(text) - 1), 0);
    assert_contains(text, part);
}

static void assert_child_succeeds(bool (*check)(void *), void *argument)
{
    pid_t child = fork();
    int status;

    if (child == 0)
        _exit(check(argument) ? EXIT_SUCCESS : EXIT_FAILURE);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

static int count_threads(void)
{
    struct stat tasks;

    ck_assert_int_eq(stat("/proc/self/task", &tasks), 0);
    return (int)tasks.st_nlink - 2;
}

START_TEST(listing_names_the_devices_and_starts_none)
{
    int count, threads = count_threads();

    configure_two_devices();
    struct ibv_device **list = ibv_get_device_list(&count);
    ck_assert_int_ge(count, 2);
    ck_assert_str_eq(ibv_get_device_name(list[0]), "left");
    ck_assert_str_eq(ibv_get_device_name(list[1]), "right");
    ck_assert_ptr_null(list[count]);
    ck_assert_uint_ne(ibv_get_device_guid(list[0]), ibv_get_device_guid(list[1]));
    ck_assert_int_eq(count_threads(), threads);
    free(list); /* as qperf does */
}
END_TEST

START_TEST(a_bad_setting_is_named_and_lists_nothing)
{
    const char *errors = capture_stderr();
    int count = -1;

    setenv("METAROCE_MTU", "1000", 1);
    ck_assert_ptr_null(ibv_get_device_list(&count));
    ck_assert_int_eq(errno, EINVAL);
    ck_assert_int_eq(count, 0);
    assert_file_contains(errors, "METAROCE_MTU");
}
END_TEST

START_TEST(contexts_share_one_engine_which_outlives_them)
{
    union ibv_gid gids[3];
    struct ibv_device_attr attr;

    configure_two_devices();
    struct ibv_context *first = open_first();
    int threads = count_threads();
    struct ibv_context *second = open_first();
    ck_assert_ptr_nonnull(second);
    ck_assert_ptr_ne(first, second);
    ck_assert_int_eq(count_threads(), threads);
    ck_assert_int_eq(ibv_query_device(first, &attr), 0);
    ck_assert_uint_eq(attr.node_guid, ibv_get_device_guid(first->device));
    ck_assert_int_eq(ibv_query_gid(first, 1, 0, &gids[0]), 0);
    ck_assert_int_eq(ibv_close_device(first), 0);
    ck_assert_int_eq(ibv_query_gid(second, 1, 0, &gids[1]), 0);
    ck_assert_int_eq(ibv_close_device(second), 0);

    struct ibv_context *third = open_first();
    ck_assert_int_eq(ibv_query_gid(third, 1, 0, &gids[2]), 0);
    ck_assert_mem_eq(&gids[0], &gids[1], sizeof(gids[0]));
    ck_assert_mem_eq(&gids[0], &gids[2], sizeof(gids[0]));
}
END_TEST

static bool opens_the_right_one(void *inherited)
{
    struct ibv_context *context = open_first();

    return !ibv_alloc_pd(inherited) && context && !strcmp(context->device->name, "right") &&
           ibv_alloc_pd(context);
}

START_TEST(a_forked_child_gets_the_first_free_device_and_leaves_its_parents_alone)
{
    configure_two_devices();

    const char *errors = capture_stderr();
    struct ibv_context *context = open_first();
    ck_assert_str_eq(context->device->name, "left");
    assert_child_succeeds(opens_the_right_one, context);
    assert_file_contains(errors, "left is in use");
    ck_assert_int_eq(ibv_dealloc_pd(ibv_alloc_pd(context)), 0);
}
END_TEST

static bool cannot_open(void *)
{
    return !open_first();
}

START_TEST(a_child_forked_after_dpdk_started_is_told_why_it_cannot_open)
{
    const char *errors = capture_stderr();
    struct ibv_context *context = open_first();

    ck_assert_ptr_nonnull(context);
    assert_child_succeeds(cannot_open, NULL);
    assert_file_contains(errors, "fork");
    ck_assert_int_eq(ibv_dealloc_pd(ibv_alloc_pd(context)), 0);
}
END_TEST

#define IS_LACKING(creation) (errno = 0, !(creation) && errno == EOPNOTSUPP)

START_TEST(missing_verbs_fail_as_not_supported)
{
    configure_two_devices();

    struct ibv_context *context = open_first();
    struct ibv_pd *pd = ibv_alloc_pd(context);
    struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
    struct ibv_qp *qp = ibv_create_qp(
        pd, &(struct ibv_qp_init_attr){.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_UD});
    union ibv_gid group = {.raw = {0xff}};
    struct ibv_ece ece = {};

    ck_assert_int_eq(ibv_attach_mcast(qp, &group, 0), EOPNOTSUPP);
    ck_assert_int_eq(ibv_query_ece(qp, &ece), EOPNOTSUPP);
    ck_assert_int_eq(ibv_set_ece(qp, &ece), EOPNOTSUPP);
    ck_assert_int_eq(ibv_detach_mcast(qp, &group, 0), EOPNOTSUPP);
    ck_assert_int_eq(ibv_modify_cq(cq, &(struct ibv_modify_cq_attr){}), EOPNOTSUPP);
    ck_assert_int_eq(ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, NULL, 0), EOPNOTSUPP);
    ck_assert_int_eq(ibv_query_rt_values_ex(context, &(struct ibv_values_ex){}), EOPNOTSUPP);
    ck_assert(IS_LACKING(ibv_reg_dmabuf_mr(pd, 0, 0, 0, -1, 0)));
    ck_assert(IS_LACKING(ibv_alloc_null_mr(pd)));
    ck_assert(IS_LACKING(ibv_import_device(context->cmd_fd)));
    ck_assert(IS_LACKING(ibv_import_pd(context, 1)));
    ck_assert(IS_LACKING(ibv_import_mr(pd, 1)));
    ck_assert(IS_LACKING(ibv_import_dm(context, 1)));
}
END_TEST

START_TEST(both_library_names_lead_to_the_stand_in)
{
    const char *const names[] = {"libibverbs.so", "libibverbs.so.1"};
    void *library = dlopen(names[_i], RTLD_NOW);

    ck_assert_ptr_nonnull(library);
    ck_assert_ptr_eq(dlvsym(library, "ibv_open_device", "IBVERBS_1.1"), (void *)ibv_open_device);
    ck_assert_ptr_nonnull(dlvsym(library, "verbs_open_device", "IBVERBS_PRIVATE_34"));
    ck_assert_str_eq(ibv_wc_status_str(IBV_WC_SUCCESS), "success");
}
END_TEST

START_TEST(only_the_devices_own_node_is_made_up)
{
    /* The C library's headers send a program with large files to other names. */
    void *library = dlopen("libibverbs.so.1", RTLD_NOW);
    int (*plain_stat)(const char *, struct stat *) = dlsym(library, "stat");
    struct ibv_device **list = ibv_get_device_list(NULL);
    char path[128];
    struct stat status;

    snprintf(path, sizeof(path), "/dev/infiniband/%s", list[0]->dev_name);
    ibv_free_device_list(list);
    ck_assert_int_eq(plain_stat(path, &status), 0);
    ck_assert(S_ISCHR(status.st_mode));
    ck_assert_int_eq(access(path, R_OK | W_OK), 0);
    ck_assert_int_eq(plain_stat("/dev/infiniband/metaroce-other", &status), -1);
    ck_assert_int_eq(errno, ENOENT);
    ck_assert_int_eq(plain_stat("/", &status), 0);
    ck_assert(S_ISDIR(status.st_mode));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, listing_names_the_devices_and_starts_none);
    tcase_add_test(tests, a_bad_setting_is_named_and_lists_nothing);
    tcase_add_test(tests, contexts_share_one_engine_which_outlives_them);
    tcase_add_test(tests, a_forked_child_gets_the_first_free_device_and_leaves_its_parents_alone);
    tcase_add_test(tests, a_child_forked_after_dpdk_started_is_told_why_it_cannot_open);
    tcase_add_test(tests, missing_verbs_fail_as_not_supported);
    tcase_add_loop_test(tests, both_library_names_lead_to_the_stand_in, 0, 2);
    tcase_add_test(tests, only_the_devices_own_node_is_made_up);
}
