/* `driver=dpdk` as far as it goes without privileges. */
#include "drivers/dpdk/node.h"
#include "support/unit.h"

#include <rte_eal.h>
#include <rte_ethdev.h>

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum {
    MANY = 1000,
};

static struct mroce_driver_config on_port(const char *device, const char *address_text)
{
    struct mroce_driver_config config = config_for(address_text);

    snprintf(config.ports[0].device, sizeof(config.ports[0].device), "%s", device);
    return config;
}

static const struct {
    const char *device;
    int code;
    const char *words;
} refusals[] = {
    {"", EINVAL, "needs a port"},
    {"ffff:ff:1f.7", ENODEV, "dpdk-devbind.py --status-dev net"},
    {"lo", ENODEV, "port=net_af_packet0,iface=lo"},
    {"net_af_packet0", EINVAL, "names no interface"},
    {"net_af_xdp0,iface=nowhere0", ENODEV, "no interface 'nowhere0'"},
    {"net_nonsense0", ENODEV, "cannot start port net_nonsense0"},
    {"net_null0,colour=red", ENODEV, "cannot start port net_null0"},
    {"net_memif0,bsize=128", EMSGSIZE, "has an MTU of 110"},
};

START_TEST(a_port_that_cannot_work_is_refused_with_the_cause)
{
    for (size_t i = 0; i < MROCE_COUNT_OF(refusals); i++) {
        struct mroce_driver_config config = on_port(refusals[i].device, NULL);

        config.encapsulation = MROCE_ENCAP_ETHERNET;
        expect_refusal(mroce_dpdk_open, config, refusals[i].code, refusals[i].words);
    }
    expect_refusal(mroce_dpdk_open, on_port("net_null0", NULL), EINVAL, "needs an address");
}
END_TEST

static struct mroce_driver_config on_memif(unsigned host, const char *role)
{
    char device[128];

    snprintf(device, sizeof(device),
             "net_memif0,mac=02:00:00:00:00:%02x,role=%s,rsize=8,socket=metaroce-test-%d", host,
             role, getpid());
    return on_port(device, unique_address(host));
}

START_TEST(a_port_and_an_address_have_one_holder)
{
    struct mroce_driver_config config = on_port("net_ring0", unique_address(1));
    struct node node;

    node_open(&node, mroce_dpdk_open, config);
    expect_refusal(mroce_dpdk_open, config, EADDRINUSE, "in use on this machine");
    config.ports[0].address.address.bytes[15]++;
    expect_refusal(mroce_dpdk_open, config, EBUSY, "port net_ring0 is in use");
    node_close(&node);
    node_open(&node, mroce_dpdk_open, config);
}
END_TEST

START_TEST(a_port_that_the_program_probed_is_given_back)
{
    char *arguments[] = {"test",        "--no-huge",      "-m128",         "--no-pci",
                         "--no-shconf", "--no-telemetry", "--log-level=3", "--vdev=net_ring0"};
    struct node node;

    ck_assert_int_ge(rte_eal_init(MROCE_COUNT_OF(arguments), arguments), 0);
    for (int round = 0; round < 2; round++) {
        node_open(&node, mroce_dpdk_open, on_port("net_ring0", unique_address(1)));
        ck_assert_uint_eq(rte_eth_dev_count_avail(), 0);
        node_close(&node);
        ck_assert_uint_eq(rte_eth_dev_count_avail(), 1);
    }
}
END_TEST

static const char *const bad_options[][2] = {
    {"--help", "'--help' is not one"},
    {"-m 300 stray", "'stray' is not one"},
    {"--no-huge=1", "is not one"},
    {"-m", "-m needs a value such as 1024"},
    {"-n0", "-n needs a value"},
    {"--iova-mode=both", "--iova-mode needs a value"},
    {"--log-level help", "--log-level needs a value"},
    {"--socket-mem=64", "needs a PCI port"},
};

START_TEST(eal_sees_only_options_that_keep_it_off_stdout)
{
    struct mroce_driver_config config = on_port("net_ring0", unique_address(1));
    struct node node;

    ck_assert(freopen(test_file("stdout", ""), "w", stdout));
    for (size_t i = 0; i < MROCE_COUNT_OF(bad_options); i++) {
        snprintf(config.eal, sizeof(config.eal), "%s", bad_options[i][0]);
        expect_refusal(mroce_dpdk_open, config, EINVAL, bad_options[i][1]);
    }
    snprintf(config.eal, sizeof(config.eal), "%s",
             "-m300 -n 4 --no-huge --iova-mode va --log-level=lib.*:info --file-prefix=a "
             "--vfio-intr=msi --force-max-simd-bitwidth=64 --base-virtaddr=0x200000000 "
             "--vfio-vf-token=01234567-89ab-cdef-0123-456789abcdef");
    node_open(&node, mroce_dpdk_open, config);
    ck_assert_int_eq(ftell(stdout), 0);
}
END_TEST

/* A memif client is refused for good unless its server has started, and that waits for it. */
static void *tell_when_the_server_has_started(void *pipe_end)
{
    while (!rte_eth_dev_is_valid_port(0))
        usleep(1000);
    /* Opens take turns, so this one returns after the server's port has started. */
    expect_refusal(mroce_dpdk_open, on_memif(3, "server"), EBUSY, "in use");
    ck_assert_int_eq(write(*(int *)pipe_end, "", 1), 1);
    return NULL;
}

START_TEST(memif_carries_the_largest_packets_once_its_link_is_up)
{
    struct mroce_driver_config server = on_memif(1, "server");
    struct mroce_driver_config client = on_memif(2, "client");
    struct node node;
    pthread_t teller;
    int started[2];

    ck_assert_int_eq(pipe(started), 0);
    if (!check_fork()) {
        ck_assert_int_eq(read(started[0], &(char){}, 1), 1);
        node_open(&node, mroce_dpdk_open, client);
        struct stream stream = stream_open(&node, 0, 0, &server.ports[0].address.address, 0);
        stream.size = node.lanes[0]->nic->mtu + MROCE_PACKET_OVERHEAD;
        ck_assert_uint_eq(node.lanes[0]->nic->mtu, MROCE_MTU_MAX);
        for (;;) { /* until Check ends it with the test */
            stream_offer(&stream, MANY - stream.sent);
            nodes_poll(&node, NULL);
        }
    }
    pthread_create(&teller, NULL, tell_when_the_server_has_started, &started[1]);
    node_open(&node, mroce_dpdk_open, server);
    pthread_join(teller, NULL);
    ck_assert_uint_eq(node.lanes[0]->nic->ports_up, 1);
    ck_assert(!node.lanes[0]->ops->arm(node.lanes[0], true));
    while (node.received[0] < MANY)
        nodes_poll(&node, NULL);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_port_that_cannot_work_is_refused_with_the_cause);
    tcase_add_test(tests, a_port_and_an_address_have_one_holder);
    tcase_add_test(tests, a_port_that_the_program_probed_is_given_back);
    tcase_add_test(tests, eal_sees_only_options_that_keep_it_off_stdout);
    tcase_add_test(tests, memif_carries_the_largest_packets_once_its_link_is_up);
}
