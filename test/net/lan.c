#include "net/lan.h"

#include "support/unit.h"
#include "wire/ip.h"

enum {
    MAX_NODES = 4,
    MAX_IN_FLIGHT = 64,
    MAX_LENGTH = 128,
};

uint64_t lan_now;

static struct node nodes[MAX_NODES];
static unsigned node_count;
static struct {
    uint8_t bytes[MAX_LENGTH];
    size_t length;
} in_flight[MAX_IN_FLIGHT];
static unsigned in_flight_count;

static void send_frame(void *context, const uint8_t *frame, size_t length)
{
    struct node *node = context;

    node->sent++;
    node->last_length = length;
    memcpy(node->last, frame, length);
    if (in_flight_count < MAX_IN_FLIGHT && length <= MAX_LENGTH) {
        memcpy(in_flight[in_flight_count].bytes, frame, length);
        in_flight[in_flight_count++].length = length;
    }
}

static void count_change(void *context)
{
    ((struct node *)context)->changes++;
}

struct node *lan_join(uint8_t id, const char *address, const char *gateway, uint16_t vlan)
{
    ck_assert_uint_lt(node_count, MAX_NODES);
    struct node *node = &nodes[node_count++];
    struct mroce_station_config config = {
        .mac = {{2, [5] = id}},
        .vlan = vlan,
        .udp_port = 2766,
        .context = node,
        .send = send_frame,
        .changed = count_change,
    };

    ck_assert(mroce_address_parse(address, &config.address.address));
    ck_assert(!gateway || mroce_address_parse(gateway, &config.gateway));
    config.address.bits = mroce_address_is_ipv4(&config.address.address) ? 120 : 64;
    *node = (struct node){mroce_station_create(&config), .mac = config.mac};
    return node;
}

struct node *lan_settle(uint8_t id, const char *address, const char *gateway, uint16_t vlan)
{
    struct node *node = lan_join(id, address, gateway, vlan);

    lan_run(30 * MILLISECOND);
    ck_assert_int_eq(mroce_station_state(node->station, NULL), MROCE_STATION_READY);
    return node;
}

void lan_leave(struct node *node)
{
    if (node->station)
        mroce_station_destroy(node->station);
    node->station = NULL;
}

void lan_clear(void)
{
    while (node_count)
        lan_leave(&nodes[--node_count]);
    in_flight_count = 0;
}

/* Like a hub, it hands each station its own frames too. */
static void deliver(void)
{
    for (unsigned frame = 0; frame < in_flight_count; frame++) {
        for (unsigned i = 0; i < node_count; i++) {
            if (nodes[i].station)
                mroce_station_input(nodes[i].station, in_flight[frame].bytes,
                                    in_flight[frame].length, lan_now);
        }
    }
    in_flight_count = 0;
}

void lan_run(uint64_t duration)
{
    const uint64_t end = lan_now + duration;

    for (uint64_t next = lan_now; next <= end;) {
        lan_now = next;
        deliver();
        next = UINT64_MAX;
        for (unsigned i = 0; i < node_count; i++) {
            uint64_t due = nodes[i].station ? mroce_station_tick(nodes[i].station, lan_now) : next;
            next = MROCE_MIN(next, due);
        }
        if (in_flight_count)
            next = lan_now;
    }
    lan_now = end;
}

struct mroce_ip_route *lan_route(const struct node *node, const char *remote)
{
    struct mroce_address address;

    ck_assert(mroce_address_parse(remote, &address));
    return mroce_station_open_route(node->station, &address, lan_now);
}
