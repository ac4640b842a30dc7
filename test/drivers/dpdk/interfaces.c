/* `driver=dpdk` on the two ends of veth pairs. */
#include "drivers/dpdk/node.h"
#include "support/unit.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MANY = 3000,
    NOBODY = 65534,
};

static struct node a, b;

static void run(const char *command)
{
    /* NOLINTNEXTLINE(bugprone-command-processor): the commands are constants */
    ck_assert_msg(system(command) == 0, "failed: %s", command);
}

/* a0 is wired to b0, and a1 to b1. */
static void wire_up(void)
{
    ck_assert_int_eq(unshare(CLONE_NEWNET), 0);
    run("for i in 0 1; do ip link add a$i mtu 9000 up type veth peer b$i mtu 9000 && "
        "ip link set b$i up || exit; done");
}

static void add_port(struct mroce_driver_config *config, const char *driver, const char *interface,
                     const char *address_text)
{
    struct mroce_port_config *port = &config->ports[config->port_count++];

    *port = config_for(address_text).ports[0];
    snprintf(port->device, sizeof(port->device), "net_%s_%s,iface=%s", driver, interface,
             interface);
}

static struct mroce_driver_config on(const char *driver, const char *interface,
                                     const char *address_text)
{
    struct mroce_driver_config config = config_for(NULL);

    config.port_count = 0;
    add_port(&config, driver, interface, address_text);
    return config;
}

static void await_ports(struct node *node, uint16_t ports_up)
{
    while (node->lanes[0]->nic->ports_up != ports_up)
        ck_assert(node_is_signalled(node, PATIENCE_MS));
}

static void trade_largest_packets(uint32_t mtu)
{
    struct stream out = stream_open(&a, 0, 0, node_address(&b), 0);
    struct stream back = stream_open(&b, 0, 0, node_address(&a), 0);

    ck_assert_uint_eq(a.lanes[0]->nic->mtu, mtu);
    ck_assert_uint_eq(a.lanes[0]->nic->port_gbps, 0);
    out.size = back.size = mtu + MROCE_PACKET_OVERHEAD;
    stream_deliver(&out, MANY, &a, &b);
    stream_deliver(&back, MANY, &b, &a);
    stream_close(&out);
    stream_close(&back);
    node_close(&a);
    node_close(&b);
}

static const struct {
    enum mroce_encapsulation encapsulation;
    const char *a, *b;
} networks[] = {
    {MROCE_ENCAP_UDP, "10.0.0.1", "10.0.0.2"},
    {MROCE_ENCAP_UDP, "fd00::1", "fd00::2"},
    {MROCE_ENCAP_ETHERNET, NULL, NULL},
    {MROCE_ENCAP_ESUN, NULL, NULL},
};

START_TEST(af_packet_carries_each_encapsulation_with_and_without_a_vlan)
{
    wire_up();
    for (size_t i = 0; i < 2 * MROCE_COUNT_OF(networks); i++) {
        struct mroce_driver_config configs[] = {on("af_packet", "a0", networks[i / 2].a),
                                                on("af_packet", "b0", networks[i / 2].b)};

        for (int side = 0; side < 2; side++) {
            configs[side].encapsulation = networks[i / 2].encapsulation;
            configs[side].ports[0].vlan = i % 2 ? 7 : 0;
            node_open(side ? &b : &a, mroce_dpdk_open, configs[side]);
        }
        trade_largest_packets(8192);
    }
}
END_TEST

START_TEST(the_mtu_is_what_the_interface_and_its_driver_carry)
{
    wire_up();
    run("ip link set a0 mtu 1500 && ip link set a1 mtu 3000 && ip link set b1 mtu 3000");
    node_open(&a, mroce_dpdk_open, on("af_packet", "a0", "10.0.0.1"));
    node_open(&b, mroce_dpdk_open, on("af_packet", "b0", "10.0.0.2"));
    trade_largest_packets(1024);
    node_open(&a, mroce_dpdk_open, on("af_xdp", "a1", "10.0.0.1"));
    node_open(&b, mroce_dpdk_open, on("af_xdp", "b1", "10.0.0.2"));
    trade_largest_packets(2048);
}
END_TEST

/* Like mlx5's, pcap's port claims larger frames than the interface that it shares may carry. */
START_TEST(a_shared_port_takes_the_kernels_mtu)
{
    wire_up();
    run("ip link set a0 mtu 3000");
    node_open(&a, mroce_dpdk_open, on("pcap", "a0", "10.0.0.1"));
    ck_assert_uint_eq(a.lanes[0]->nic->mtu, 2048);
}
END_TEST

/* Unlike a veth, and like a NIC, a macvlan drops the multicasts that nobody has asked for. */
START_TEST(ipv6_neighbours_are_found_through_a_multicast_filter)
{
    wire_up();
    run("ip link add link b0 name filter up type macvlan");
    node_open(&a, mroce_dpdk_open, on("af_packet", "a0", "fd00::1"));
    node_open(&b, mroce_dpdk_open, on("af_packet", "filter", "fd00::2"));
    run("ip maddress show dev filter | grep -q 33:33:ff:00:00:02");
    trade_largest_packets(8192);
    run("! ip maddress show dev filter | grep -q 33:33:ff:00:00:02");
}
END_TEST

START_TEST(lanes_get_their_packets_whatever_the_number_of_queues)
{
    struct mroce_driver_config configs[] = {on("af_packet", "a0", "10.0.0.1"),
                                            on("af_packet", "b0", "10.0.0.2")};

    wire_up();
    for (int side = 0; side < 2; side++) {
        char *device = configs[side].ports[0].device;

        configs[side].lane_count = 3;
        snprintf(device + strlen(device), 16, ",qpairs=%d", _i);
        node_open(side ? &b : &a, mroce_dpdk_open, configs[side]);
    }
    for (unsigned id = 0; id < 9; id++) {
        struct stream stream = stream_open(&a, id / 3, 0, node_address(&b), id);

        stream.remote_lane = id % 3;
        stream_deliver(&stream, MANY / 3, &a, &b);
    }
}
END_TEST

START_TEST(a_plane_follows_its_link)
{
    struct mroce_driver_config configs[] = {on("af_packet", "a0", "10.0.0.1"),
                                            on("af_packet", "b0", "10.0.0.2")};

    wire_up();
    add_port(&configs[0], "af_packet", "a1", "10.0.1.1");
    add_port(&configs[1], "af_packet", "b1", "10.0.1.2");
    node_open(&a, mroce_dpdk_open, configs[0]);
    node_open(&b, mroce_dpdk_open, configs[1]);
    ck_assert_uint_eq(a.lanes[0]->nic->ports_up, 3);
    struct stream stream = stream_open(&a, 0, 1, &b.lanes[0]->nic->addresses[1], 0);
    stream_deliver(&stream, 1, &a, &b);
    ck_assert_uint_eq(b.last_port, 1);

    run("ip link set b1 down");
    await_ports(&a, 1);
    ck_assert_uint_eq(stream_offer(&stream, 1), 1);
    run("ip link set b1 up");
    await_ports(&a, 3);
    b.received[0] = stream.sent;
    stream_deliver(&stream, 10, &a, &b);
}
END_TEST

START_TEST(errors_name_the_command_that_cures_them)
{
    wire_up();
    run("ip link set a1 down && ip link set b1 mtu 300 && ip address add 10.0.0.1/24 dev b0");
    expect_refusal(mroce_dpdk_open, on("af_packet", "a1", "10.0.1.1"), ENETDOWN,
                   "ip link set a1 up");
    expect_refusal(mroce_dpdk_open, on("af_packet", "b1", "10.0.1.2"), EMSGSIZE,
                   "ip link set b1 mtu 9000");
    expect_refusal(mroce_dpdk_open, on("af_packet", "a0", "10.0.0.1"), EADDRINUSE,
                   "10.0.0.1 is in use by");
    ck_assert_int_eq(setuid(NOBODY), 0);
    expect_refusal(mroce_dpdk_open, on("af_packet", "a0", "10.0.0.3"), EPERM, "sudo");
}
END_TEST

START_TEST(the_default_fabric_is_closed_to_other_users)
{
    struct mroce_driver_config config = config_for("10.0.0.2");

    node_open(&a, mroce_vdev_open, config_for("10.0.0.1"));
    ck_assert_int_eq(seteuid(NOBODY), 0);
    node_open(&b, mroce_vdev_open, config);
    ck_assert_int_eq(seteuid(0), 0);
    struct stream out = stream_open(&a, 0, 0, node_address(&b), 0);
    struct stream back = stream_open(&b, 0, 0, node_address(&a), 0);
    while (out.sent < MANY || back.sent < MANY) {
        stream_offer(&out, MANY);
        stream_offer(&back, MANY);
        nodes_poll(&a, &b);
    }
    ck_assert_uint_eq(a.received[0] + b.received[0], 0);
}
END_TEST

static struct pollfd call_roots_fabric(void)
{
    static const char name[] = "\0metaroce/vdev/0/10.0.0.1";
    struct sockaddr_un listener = {.sun_family = AF_UNIX};
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + sizeof(name) - 1;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);

    memcpy(listener.sun_path, name, sizeof(name));
    return (struct pollfd){connect(fd, (struct sockaddr *)&listener, size) ? -1 : fd, POLLRDHUP, 0};
}

/* The fabric's sockets are named after their user, which by itself keeps nobody out. */
START_TEST(another_user_who_calls_the_default_fabric_is_hung_up_on)
{
    int status;

    node_open(&a, mroce_vdev_open, config_for("10.0.0.1"));
    struct pollfd own = call_roots_fabric();
    pid_t stranger = fork();
    if (!stranger)
        _exit(setuid(NOBODY) || poll((struct pollfd[]){call_roots_fabric()}, 1, PATIENCE_MS) != 1);
    ck_assert_int_eq(waitpid(stranger, &status, 0), stranger);
    ck_assert_int_eq(status, 0);
    ck_assert_int_ge(own.fd, 0);
    ck_assert_int_eq(poll(&own, 1, 0), 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, af_packet_carries_each_encapsulation_with_and_without_a_vlan);
    tcase_add_test(tests, the_mtu_is_what_the_interface_and_its_driver_carry);
    tcase_add_test(tests, a_shared_port_takes_the_kernels_mtu);
    tcase_add_test(tests, ipv6_neighbours_are_found_through_a_multicast_filter);
    tcase_add_loop_test(tests, lanes_get_their_packets_whatever_the_number_of_queues, 1, 4);
    tcase_add_test(tests, a_plane_follows_its_link);
    tcase_add_test(tests, errors_name_the_command_that_cures_them);
    tcase_add_test(tests, the_default_fabric_is_closed_to_other_users);
    tcase_add_test(tests, another_user_who_calls_the_default_fabric_is_hung_up_on);
}
