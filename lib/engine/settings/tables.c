#include "engine/settings/tables.h"

#include "engine/duration.h"
#include "engine/settings/syntax.h"
#include "wire/bytes.h"

#define DEVICE(name, kind, member)                                                                 \
    name, MROCE_KEY_##kind, MROCE_FIELD(struct mroce_settings, member)
#define PROFILE(name, kind, member)                                                                \
    name, MROCE_KEY_##kind, MROCE_FIELD(struct mroce_profile, member)
#define FAULT(name, kind, member) name, MROCE_KEY_##kind, MROCE_FIELD(struct mroce_faults, member)

constexpr uint64_t HOUR = 3600 * MROCE_SECOND;
#define MAX_GBPS 100000
#define MAX_WINDOW 256 /* the width of a SACK */
#define MAX_QWND (MROCE_MAX_FLOWS * MAX_WINDOW)
#define MAX_DSCP 63

static const char *const drivers[] = {"vdev", "dpdk", "udp", NULL};
static const char *const encapsulations[] = {"udp", "ethernet", "esun", NULL};
static const char *const sack_modes[] = {"immediate", "delayed", "off", NULL};

/* A row: the key, its kind and its field; the default; the range; what it is for. */

const struct mroce_key mroce_device_keys[] = {
    {DEVICE("device", TEXT, wanted), "", .syntax = "a name, or a position from 0",
     .help = "The one device of the file that this process uses"},
    {DEVICE("driver", CHOICE, driver), "vdev", .choices = drivers,
     .help = "The network: this user's processes on this host, a DPDK port, or kernel sockets"},
    {DEVICE("address", CUSTOM, network.ports), "", .parse = mroce_parse_addresses,
     .syntax = "for each plane, such as `10.0.0.5/24` or `fd00::5`",
     .help = "The device's own address; automatic on `vdev`"},
    {DEVICE("port", CUSTOM, network.ports), "", .parse = mroce_parse_ports,
     .syntax = "for each plane, such as `0000:3b:00.0` or `net_af_packet0,iface=eth1`",
     .help = "The DPDK port"},
    {DEVICE("gateway", CUSTOM, network.ports), "none", .parse = mroce_parse_gateways,
     .syntax = "for each plane, an address or `none`",
     .help = "The router for addresses outside the plane's prefix, on `dpdk`"},
    {DEVICE("vlan", CUSTOM, network.ports), "none", .parse = mroce_parse_vlans,
     .syntax = "for each plane, 1 to 4094 or `none`",
     .help = "The VLAN tag, on `dpdk`; the last one given serves the remaining planes"},
    {DEVICE("planes", COUNT, least_planes), "1", 1, MROCE_MAX_PORTS,
     .help = "Planes, where `address` and `port` list fewer"},
    {DEVICE("wiring", CUSTOM, wiring), "straight", .parse = mroce_parse_wiring,
     .syntax = "`straight`, `full`, or for each plane a set such as `0+1`",
     .help = "The peer's planes that each plane reaches; `straight` is plane i to plane i"},
    {DEVICE("encapsulation", CHOICE, network.encapsulation), "udp", .choices = encapsulations,
     .help = "What carries the packets"},
    {DEVICE("udp_port", COUNT, network.udp_port), "2766", 1,
     .help = "The destination port of every packet"},
    {DEVICE("mtu", CUSTOM, network.mtu), "4096", .parse = mroce_parse_mtu,
     .syntax = "a power of two from 256 to 8192",
     .help = "The most payload in a packet; a port with small frames lowers it"},
    {DEVICE("link_gbps", COUNT, network.link_gbps), "0", 0, MAX_GBPS,
     .help = "A port's speed, for rate hints and fast start; 0 asks the port"},
    {DEVICE("qp_gbps", COUNT, qp_gbps), "0", 0, MAX_GBPS,
     .help = "The most that a rate hint offers one QP; 0 for the link's speed"},
    {"cores", MROCE_KEY_CUSTOM, .initial = "none", .parse = mroce_parse_cores,
     .syntax = "a list such as `2,4-7`, or `none`",
     .help = "Cores for dedicated poll threads, each with its own NIC queues"},
    {DEVICE("eal", TEXT, network.eal), "", .help = "Further arguments for DPDK's EAL"},
    {DEVICE("hold_packets", COUNT, hold_packets), "4096", 1, 1 << 20,
     .help = "Packets that may be held back to keep RC order"},
    {DEVICE("faults", CUSTOM, faults), "none", .parse = mroce_parse_faults,
     .syntax = "a list such as `loss=1%,delay=50us`, or `none`",
     .help = "Mistreats what the device sends"},
    {DEVICE("capture", TEXT, capture), "", .syntax = "a path; `%p` becomes the process id",
     .help = "A pcap file of the frames sent, before faults"},
    {DEVICE("capture_received", BOOL, capture_received), "off",
     .help = "Captures received frames too"},
    {},
};

const struct mroce_key mroce_profile_keys[] = {
    {"cc", MROCE_KEY_CUSTOM, offsetof(struct mroce_profile, cc), .initial = "adaptive",
     .parse = mroce_parse_cc, .syntax = "`adaptive`, `baseline` or the path of a shared object",
     .help = "Congestion control"},

    {PROFILE("tx_flows", COUNT, tx_flows), "16", 1, MROCE_MAX_FLOWS,
     .help = "Flows that a QP sends on, for each plane"},
    {PROFILE("rx_flows", COUNT, rx_flows), "256", 1, MROCE_MAX_FLOWS,
     .help = "Flows that a QP accepts"},
    {PROFILE("flow_burst", COUNT, flow_burst), "16", 1, MAX_WINDOW,
     .help = "Packets in a row on one flow"},
    {PROFILE("average_window", COUNT, average_window), "8", 1, MAX_WINDOW,
     .help = "The FWND at which another flow opens"},
    {PROFILE("ack_window", COUNT, ack_window), "4", 0, MAX_WINDOW,
     .help = "Below this FWND every packet asks for an ack"},

    {PROFILE("epsilon", REAL, epsilon), "2", 0, MAX_WINDOW,
     .help = "Packets added to QWND each round trip"},
    {PROFILE("beta", REAL, beta), "0.5", 0, MAX_WINDOW,
     .help = "Packets taken off for each ECN mark"},
    {PROFILE("lambda", REAL, lambda), "1", 0, MAX_WINDOW,
     .help = "Packets taken off for each loss"},
    {PROFILE("gamma", REAL, gamma), "1", 0.01, 100,
     .help = "QWND_max is gamma x target rate x (SRTT + omega)"},
    {PROFILE("omega", DURATION, omega_ns), "1us", 0, MROCE_SECOND, .help = "See `gamma`"},
    {PROFILE("qwnd_min", COUNT, qwnd_min), "1", 1, MAX_QWND, .help = "The least QWND"},
    {PROFILE("fwnd_max", COUNT, fwnd_max), "128", 1, MAX_WINDOW, .help = "The largest FWND"},
    {PROFILE("fwnd_floor", COUNT, fwnd_floor), "2", 0, MAX_WINDOW,
     .help = "The FWND that a rate hint leaves to each flow that QWND has room for"},
    {PROFILE("skip_slow_flows", BOOL, skip_slow_flows), "on",
     .help = "A flow slower than the QP's SRTT claims no increase"},
    {PROFILE("rate_hints", BOOL, rate_hints), "on", .help = "Gives and obeys receiver rate hints"},
    {PROFILE("pace_gbps", REAL, pace_gbps), "0", 0, MAX_GBPS,
     .help = "The rate of each QP's pacer; 0 for none"},

    {PROFILE("initial_qwnd", COUNT, initial_qwnd), "0", 0, MAX_QWND,
     .help = "QWND at the start; 0 for the link's speed x `default_rtt`"},
    {PROFILE("fast_start_burst", COUNT, fast_start_burst), "4", 1, MAX_WINDOW,
     .help = "Packets in a row on one flow during fast start"},
    {PROFILE("fast_start_idle", DURATION, fast_start_idle_ns), "0", 0, HOUR,
     .help = "Idle time after which fast start begins again; 0 for never"},

    {PROFILE("default_rtt", DURATION, default_rtt_ns), "10us", 1, MROCE_SECOND,
     .help = "The round trip assumed until one is measured"},
    {PROFILE("alpha_qp", REAL, alpha_qp), "0.125", 0.001, 1,
     .help = "A sample's weight in the QP's SRTT"},
    {PROFILE("alpha_flow", REAL, alpha_flow), "0.125", 0.001, 1,
     .help = "A sample's weight in a flow's SRTT"},
    {PROFILE("rto_min", DURATION, rto_min_ns), "20us", MROCE_MICROSECOND, MROCE_SECOND,
     .help = "The shortest retransmission timeout"},
    {PROFILE("rto_max", DURATION, rto_max_ns), "100ms", MROCE_MICROSECOND, MROCE_SECOND,
     .help = "The longest retransmission timeout"},
    {PROFILE("rto_offset", DURATION, rto_offset_ns), "2us", 0, MROCE_SECOND,
     .help = "Added to each retransmission timeout (rho)"},
    {PROFILE("rto_packets", COUNT, rto_packets), "1", 0, MAX_WINDOW,
     .help = "Packets resent at a timeout; 0 for all"},
    {PROFILE("rto_linear", COUNT, rto_linear), "2", 0, UINT8_MAX,
     .help = "Timeouts before the backoff turns exponential"},
    {PROFILE("entropy_retries", COUNT, entropy_retries), "0", 0, UINT8_MAX,
     .help = "Timeouts on one source port before it changes"},
    {PROFILE("port_retries", COUNT, port_retries), "2", 0, UINT8_MAX,
     .help = "Timeouts on one pair of ports before failover"},
    {PROFILE("port_debounce", DURATION, port_debounce_ns), "5ms", 0, HOUR,
     .help = "How long a change in the peer's active ports must last to count"},
    {PROFILE("max_ack_age", COUNT, max_ack_age), "64", 1, INT16_MAX,
     .help = "Round trips after which an ack is stale; below 32768 / `fwnd_max`"},
    {PROFILE("strict_ack_age", BOOL, strict_ack_age), "off",
     .help = "Discards every stale ack, as section 4.2.3 says, even after a jump in delay"},

    {PROFILE("sack", CHOICE, sack), "immediate", .choices = sack_modes,
     .help = "When a hole is resent; `delayed` suits switches that spray packets"},
    {PROFILE("sack_tolerance", FRACTION, sack_tolerance), "25%", 0, 1,
     .help = "The reordering that `delayed` allows, as a share of FWND"},

    {PROFILE("qp_timeout", DURATION, qp_timeout_ns), "1s", MROCE_MICROSECOND, HOUR,
     .help = "A QP's timeout where the program gives 0"},
    {PROFILE("qp_timeout_min", DURATION, qp_timeout_min_ns), "500ms", 0, HOUR,
     .help = "A program's shorter timeouts are raised to this"},
    {PROFILE("wqe_timeout", DURATION, wqe_timeout_ns), "0", 0, HOUR,
     .help = "The longest that a work request may take; 0 for no limit"},
    {PROFILE("brnr_backoff", DURATION, brnr_backoff_ns), "20us", MROCE_MICROSECOND, MROCE_SECOND,
     .help = "The first wait after a BRNR; later ones follow `min_rnr_timer`"},
    {PROFILE("hrnr_backoff", DURATION, hrnr_backoff_ns), "320us", MROCE_MICROSECOND, MROCE_SECOND,
     .help = "The wait after an HRNR"},
    {PROFILE("hrnr_limit", DURATION, hrnr_limit_ns), "0", 0, HOUR,
     .help = "How long HRNRs may go on; 0 for the QP's timeout x (`retry_cnt` + 1)"},

    {PROFILE("data_dscp", COUNT, data_dscp), "24", 0, MAX_DSCP, .help = "DSCP of data packets"},
    {PROFILE("ack_dscp", COUNT, ack_dscp), "46", 0, MAX_DSCP, .help = "DSCP of acks"},
    {PROFILE("send_last", BOOL, send_last), "on",
     .help = "Marks the end of a Send with the Send Last opcodes"},
    {},
};

static_assert(MROCE_COUNT_OF(mroce_profile_keys) <= 64 + 1, "`own_keys` has a bit for each");

const struct mroce_key mroce_fault_keys[] = {
    {FAULT("loss", FRACTION, loss), "0", 0, 1, .help = "Frames dropped"},
    {FAULT("reorder", FRACTION, reorder), "0", 0, 1, .help = "Frames sent after later ones"},
    {FAULT("duplicate", FRACTION, duplicate), "0", 0, 1, .help = "Frames sent twice"},
    {FAULT("corrupt", FRACTION, corrupt), "0", 0, 1, .help = "Frames damaged"},
    {FAULT("ecn", FRACTION, ecn), "0", 0, 1, .help = "Frames marked Congestion Experienced"},
    {FAULT("delay", DURATION, delay_ns), "0", 0, 10 * MROCE_SECOND, .help = "Added to every frame"},
    {FAULT("seed", COUNT, seed), "0", .help = "Seeds the choice of frames"},
    {},
};
