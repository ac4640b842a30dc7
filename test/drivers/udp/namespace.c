/* What needs interfaces of its own. Each test makes a network namespace, so it takes root. */
#include "drivers/udp/endpoint.h"
#include "support/unit.h"

#include <errno.h>
#include <netinet/udp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    SKIPPED = 77
};

static struct received received[8192];

static void shell(const char *command)
{
    /* NOLINTNEXTLINE(bugprone-command-processor): the commands are constants. */
    ck_assert_msg(system(command) == 0, "failed: %s", command);
}

static void enter_namespace(void)
{
    ck_assert_int_eq(unshare(CLONE_NEWNET), 0);
    shell("ip link set lo up && ip address add fd00::2/128 dev lo nodad && "
          "ip address add fd00::3/128 dev lo nodad");
}

START_TEST(ipv6_carries_runs_with_their_marks)
{
    struct mroce_driver *sender = endpoint_open("fd00::2");
    struct mroce_driver *receiver = endpoint_open("fd00::3");
    struct traffic traffic = traffic_open(sender, "fd00::3");

    traffic.marks = (struct mroce_marks){62000, 24 << 2 | MROCE_ECN_CE};
    traffic.payload_size = 4096;
    traffic_send(&traffic, 40);
    endpoint_receive(receiver, sender, received, 40);
    for (unsigned i = 0; i < 40; i++) {
        ck_assert_int_eq(received[i].number, i);
        ck_assert_uint_eq(received[i].arrival.marks.entropy, 62000);
        ck_assert_uint_eq(received[i].arrival.marks.traffic_class, 24 << 2 | MROCE_ECN_CE);
        ck_assert(mroce_address_equal(&received[i].arrival.source, sender->nic->addresses));
    }
}
END_TEST

START_TEST(a_zero_ipv6_checksum_is_accepted)
{
    struct mroce_driver *receiver = endpoint_open("fd00::3");
    union mroce_sockaddr name =
        mroce_sockaddr_make(receiver->nic->addresses, receiver->nic->udp_port, 0);
    int fd = socket(AF_INET6, SOCK_DGRAM, 0);

    ck_assert_int_eq(setsockopt(fd, SOL_UDP, UDP_NO_CHECK6_TX, &(int){1}, sizeof(int)), 0);
    ck_assert_int_eq(sendto(fd, "hello", 5, 0, &name.any, sizeof(name)), 5);
    endpoint_receive(receiver, NULL, received, 1);
    ck_assert_uint_eq(received[0].arrival.size, 5);
}
END_TEST

START_TEST(the_interface_limits_the_mtu)
{
    struct mroce_driver_config config = endpoint_config("127.0.0.4");
    struct mroce_driver *driver;
    char error[MROCE_ERROR_SIZE];

    shell("ip link set lo mtu 4180");
    ck_assert_uint_eq(endpoint_open("127.0.0.2")->nic->mtu, 4096);
    ck_assert_uint_eq(endpoint_open("fd00::2")->nic->mtu, 2048);
    shell("ip link set lo mtu 1500");
    ck_assert_uint_eq(endpoint_open("127.0.0.3")->nic->mtu, 1024);
    shell("ip link set lo mtu 300");
    ck_assert_int_eq(mroce_udp_open(&config, &driver, error), EMSGSIZE);
    assert_contains(error, "the MTU of lo is 300");
}
END_TEST

START_TEST(a_narrow_path_is_reported_and_still_carries_what_fits)
{
    struct mroce_driver *sender = endpoint_open("127.0.0.2");
    struct mroce_driver *receiver = endpoint_open("127.0.0.3");
    struct traffic traffic = traffic_open(sender, "127.0.0.3");

    shell("ip route add local 127.0.0.3 dev lo mtu 1400 table local");
    traffic.payload_size = 4096;
    traffic_send(&traffic, 4);
    ck_assert_uint_eq(traffic.link->path_mtu, 1400);
    traffic.payload_size = 1024;
    traffic_send(&traffic, 4);
    endpoint_receive(receiver, sender, received, 4);
    ck_assert_int_eq(received[0].number, 4);
}
END_TEST

START_TEST(a_full_socket_is_back_pressure_and_loses_nothing)
{
    struct mroce_driver *sender = endpoint_open("127.0.0.2");
    struct mroce_driver *receiver = endpoint_open("127.0.0.3");
    struct traffic traffic = traffic_open(sender, "127.0.0.3");
    struct traffic other = traffic_open(sender, "127.0.0.4");

    shell("ip link set lo txqueuelen 10000 && tc qdisc add dev lo root handle 1: htb default 1 && "
          "tc class add dev lo parent 1: classid 1:1 htb rate 100mbit quantum 65536");
    traffic.payload_size = 4096;
    unsigned taken = traffic_send(&traffic, MROCE_COUNT_OF(received));
    ck_assert_uint_lt(taken, MROCE_COUNT_OF(received));
    other.marks.entropy++;
    ck_assert_uint_eq(traffic_send(&other, 1), 1);
    traffic_close(&traffic);
    endpoint_receive(receiver, sender, received, taken);
    for (unsigned i = 0; i < taken; i++)
        ck_assert_int_eq(received[i].number, i);
    ck_assert_uint_eq(sender->ops->flush(sender, sender->ops->now(sender)), UINT64_MAX);
}
END_TEST

static uint64_t wait_for_ports(struct mroce_driver *driver, uint16_t up)
{
    uint64_t deadline, now;

    do {
        usleep(1000);
        now = driver->ops->now(driver);
        deadline = driver->ops->flush(driver, now);
    } while (driver->nic->ports_up != up);
    ck_assert_uint_eq(deadline, now);
    return driver->ops->flush(driver, now);
}

START_TEST(a_plane_follows_its_interfaces_carrier)
{
    struct mroce_driver_config config = endpoint_config("127.0.0.2");
    struct mroce_driver *driver;
    char error[MROCE_ERROR_SIZE];

    shell("ip link add near type veth peer far && ip address add 10.1.0.2/24 dev near && "
          "ip link set near up");
    config.port_count = 2;
    config.ports[1].address.address = address_of("10.1.0.2");
    ck_assert_int_eq(mroce_udp_open(&config, &driver, error), 0);
    ck_assert_uint_ne(wait_for_ports(driver, 1), UINT64_MAX);
    shell("ip link set far up");
    ck_assert_uint_eq(wait_for_ports(driver, 3), UINT64_MAX);
    endpoint_close(driver);
    ck_assert_uint_eq(endpoint_open("10.1.0.2")->nic->port_gbps, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    if (unshare(CLONE_NEWNET) != 0) {
        fprintf(stderr, "skipped: needs root\n");
        rmdir(test_folder());
        exit(SKIPPED);
    }
    tcase_add_checked_fixture(tests, enter_namespace, NULL);
    tcase_add_test(tests, ipv6_carries_runs_with_their_marks);
    tcase_add_test(tests, a_zero_ipv6_checksum_is_accepted);
    tcase_add_test(tests, the_interface_limits_the_mtu);
    tcase_add_test(tests, a_narrow_path_is_reported_and_still_carries_what_fits);
    tcase_add_test(tests, a_full_socket_is_back_pressure_and_loses_nothing);
    tcase_add_test(tests, a_plane_follows_its_interfaces_carrier);
}
