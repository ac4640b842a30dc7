/* The monitor's own checks, from a client that makes none. */
#include "engine/monitor/protocol.h"
#include "support/unit.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STRANGER = 65534,
    LAST_DESCRIPTOR = 256,
};

static struct mroce_settings settings;
static struct mroce_engine *engine;
static struct sockaddr_un address;
static socklen_t address_length;

static bool find_own_monitor(void)
{
    for (int descriptor = 0; descriptor < LAST_DESCRIPTOR; descriptor++) {
        address = (struct sockaddr_un){};
        address_length = sizeof(address);
        if (!getsockname(descriptor, (struct sockaddr *)&address, &address_length) &&
            address.sun_family == AF_UNIX && strstr(address.sun_path + 1, MROCE_MONITOR_NAME))
            return true;
    }
    return false;
}

static void start_device(void)
{
    char error[MROCE_ERROR_SIZE];
    char loopback[MROCE_ADDRESS_TEXT_SIZE];
    int id = getpid();

    snprintf(loopback, sizeof(loopback), "127.%d.%d.%d", 64 + (id >> 16), id >> 8 & 255, id & 255);
    mroce_settings_init(&settings);
    settings.driver = MROCE_DRIVER_UDP;
    ck_assert(mroce_settings_set(&settings, "address", loopback, NULL, error));
    engine = mroce_engine_start(&settings, error);
    ck_assert_msg(engine, "%s", error);
    ck_assert(find_own_monitor());
}

static void close_device(void)
{
    mroce_engine_close(engine);
    ck_assert(!find_own_monitor());
}

/* A negative errno if the monitor does not answer. */
static int ask(struct mroce_monitor_request request)
{
    int link = socket(AF_UNIX, SOCK_STREAM, 0);
    int result = 0;

    if (connect(link, (struct sockaddr *)&address, address_length) ||
        mroce_monitor_send(link, &request, sizeof(request)) ||
        mroce_monitor_receive(link, &result, sizeof(result)))
        result = -ECONNRESET;
    close(link);
    return result;
}

static const struct mroce_monitor_request look = {MROCE_MONITOR_LAYOUT, MROCE_MONITOR_LOOK, 0};

START_TEST(another_user_gets_no_answer)
{
    int status;
    pid_t child = fork();

    if (!child)
        _exit(setuid(STRANGER) || ask(look) != -ECONNRESET);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    ck_assert_int_eq(ask(look), 0);
}
END_TEST

START_TEST(bad_requests_are_refused)
{
    ck_assert_int_eq(ask((struct mroce_monitor_request){}), EPROTO);
    ck_assert_int_eq(ask((struct mroce_monitor_request){MROCE_MONITOR_LAYOUT, 99, 0}), EPROTO);
    ck_assert_int_eq(
        ask((struct mroce_monitor_request){MROCE_MONITOR_LAYOUT, MROCE_MONITOR_DRAIN, UINT32_MAX}),
        EINVAL);
    ck_assert_int_eq(ask(look), 0);
}
END_TEST

START_TEST(a_silent_client_holds_up_no_other_for_good)
{
    int silent = socket(AF_UNIX, SOCK_STREAM, 0);

    ck_assert_int_eq(connect(silent, (struct sockaddr *)&address, address_length), 0);
    ck_assert_int_eq(ask(look), 0);
    close(silent);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start_device, close_device);
    if (geteuid() == 0)
        tcase_add_test(tests, another_user_gets_no_answer);
    else
        fputs("not root, so another user's access is not tried\n", stderr);
    tcase_add_test(tests, bad_requests_are_refused);
    tcase_add_test(tests, a_silent_client_holds_up_no_other_for_good);
}
