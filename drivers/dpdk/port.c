#include "dpdk/port.h"

#include "dpdk/eal.h"
#include "failure.h"
#include "interface.h"
#include "net/discovery.h"
#include "wire/ip.h"

#include <unistd.h>

enum {
    JUMBO_LINK_MTU = 9000,
    LARGEST_LINK_MTU = 16000,
    FRAMING_MAX = RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN,
    BUFFER_UNIT = 1024,
};

/* What a link must carry beyond a packet's payload. */
static uint32_t link_overhead(const struct mroce_driver_config *config, unsigned index)
{
    struct mroce_envelope envelope;

    mroce_envelope_prepare(&envelope, &(struct mroce_endpoints){
                                          .encapsulation = config->encapsulation,
                                          .source = config->ports[index].address.address,
                                      });
    return envelope.size - MROCE_ETHERNET_SIZE + MROCE_PACKET_OVERHEAD;
}

/* The MTU of a kernel interface that shares the port, as mlx5's does, or 0. */
static uint32_t kernels_mtu(const struct mroce_port *port)
{
    struct mroce_interface interface;

    return mroce_interface_read(port->ethdev.info.if_index, &interface) ? interface.mtu : 0;
}

static uint32_t largest_link_mtu(const struct mroce_port *port)
{
    const struct rte_eth_dev_info *info = &port->ethdev.info;
    uint32_t framing = RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN;

    if (port->device.link_mtu)
        return port->device.link_mtu;
    uint32_t most = MROCE_MIN(info->max_mtu, MROCE_MAX(info->max_rx_pktlen, framing) - framing);
    uint32_t kernels = kernels_mtu(port);
    return MROCE_MIN(most, kernels ? MROCE_MIN(kernels, LARGEST_LINK_MTU) : most);
}

/* Configuring a shared port sets the kernel's MTU too, and for good, so ask for the one it has. */
static uint32_t link_mtu_to_set(const struct mroce_port *port, uint32_t overhead)
{
    if (port->device.link_mtu)
        return RTE_ETHER_MTU;
    return kernels_mtu(port) ? largest_link_mtu(port)
                             : MROCE_MAX(port->mtu + overhead, RTE_ETHER_MTU);
}

static int choose_mtu(struct mroce_port *port, uint32_t wanted, uint32_t overhead,
                      char error[MROCE_ERROR_SIZE])
{
    uint32_t link_mtu = largest_link_mtu(port);

    for (port->mtu = wanted; port->mtu >= MROCE_MTU_LEAST; port->mtu /= 2)
        if (port->mtu + overhead <= link_mtu)
            return 0;
    if (*port->device.interface)
        return mroce_failure(EMSGSIZE, error,
                             "%s has an MTU of %u and needs %u; run: sudo ip link set %s mtu %d",
                             port->device.interface, link_mtu, MROCE_MTU_LEAST + overhead,
                             port->device.interface, JUMBO_LINK_MTU);
    return mroce_failure(EMSGSIZE, error, "port %s has an MTU of %u and needs %u",
                         port->device.name, link_mtu, MROCE_MTU_LEAST + overhead);
}

static struct rte_eth_conf choose_conf(const struct mroce_port *port, unsigned queue_count,
                                       uint32_t link_mtu)
{
    const struct rte_eth_dev_info *info = &port->ethdev.info;
    struct rte_eth_conf conf = {
        .rxmode.mtu = link_mtu,
        .txmode.offloads = info->tx_offload_capa & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE,
    };
    uint64_t hashes = info->flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP);

    if (queue_count > 1 && hashes) {
        conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        conf.rx_adv_conf.rss_conf.rss_hf = hashes;
    }
    return conf;
}

/*
 * With its interrupt configured but off, as it is while we poll, an X710 reports received frames
 * only four at a time.
 */
static bool interrupts_delay_frames(const struct mroce_ethdev *ethdev)
{
    return !strcmp(ethdev->info.driver_name, "net_i40e") ||
           !strcmp(ethdev->info.driver_name, "net_iavf");
}

static void find_interrupts(struct mroce_ethdev *ethdev)
{
    for (unsigned i = 0; i < ethdev->queue_count; i++) {
        if (rte_eth_dev_rx_intr_enable(ethdev->id, i))
            continue;
        rte_eth_dev_rx_intr_disable(ethdev->id, i);
        struct mroce_queue *queue = ethdev->queues[i];
        queue->interrupt_fd = rte_eth_dev_rx_intr_ctl_q_get_fd(ethdev->id, i);
        queue->interrupt_fires_once = queue->interrupt_is_unproven = queue->interrupt_fd >= 0;
    }
}

static int start(struct mroce_port *port, const struct mroce_driver_config *config, unsigned index,
                 bool interrupts)
{
    struct mroce_ethdev *ethdev = &port->ethdev;
    unsigned offered = MROCE_MIN(ethdev->info.max_rx_queues, ethdev->info.max_tx_queues);
    unsigned queue_count =
        MROCE_MIN(config->lane_count, MROCE_MIN(offered, port->device.max_queues));
    uint32_t link_mtu = link_mtu_to_set(port, link_overhead(config, index));
    struct rte_eth_conf conf = choose_conf(port, queue_count, link_mtu);
    struct mroce_queue_config first = {
        .port = (uint8_t)index,
        .owner = index * queue_count % config->lane_count,
        .lane_count = config->lane_count,
        .port_buffers = port->device.extra_buffers,
        .frame_size = (uint16_t)MROCE_MAX(port->device.buffer_size,
                                          RTE_ALIGN_CEIL(link_mtu + FRAMING_MAX, BUFFER_UNIT)),
        .numa_node = port->numa_node,
    };

    conf.intr_conf.rxq = interrupts && !interrupts_delay_frames(ethdev);
    int code = mroce_ethdev_configure(ethdev, queue_count, &conf);
    if (!code)
        code = mroce_ethdev_start(ethdev, first, port->device.descriptors);
    if (code)
        return code;
    if (conf.intr_conf.rxq)
        find_interrupts(ethdev);
    return -rte_eth_macaddr_get(ethdev->id, (struct rte_ether_addr *)&port->mac);
}

/*
 * A NIC drops the multicasts of neighbour discovery unless it is told of them. Under af_packet and
 * af_xdp only the kernel can tell it, and a virtual function may be allowed nothing but a list.
 */
static int join_groups(struct mroce_port *port, const struct mroce_address *address)
{
    struct mroce_mac groups[MROCE_NDP_GROUPS];
    uint16_t id = port->ethdev.id;

    mroce_ndp_groups(address, groups);
    if (*port->device.interface) {
        port->membership =
            mroce_interface_join(port->ethdev.info.if_index, groups, MROCE_NDP_GROUPS);
        return port->membership < 0 ? errno : 0;
    }
    rte_eth_dev_set_mc_addr_list(id, (struct rte_ether_addr *)groups, MROCE_NDP_GROUPS);
    if (rte_eth_allmulticast_enable(id) && port->device.is_pci)
        rte_eth_promiscuous_enable(id);
    return 0;
}

static const char *likely_cause(const struct mroce_device *device)
{
    if (device->is_pci)
        return ", and check that `ulimit -l` is unlimited";
    if (strstr(device->name, "net_af_xdp"))
        return ", and check that the interface's MTU is at most 3000";
    return "";
}

static int explain(const struct mroce_port *port, int code, char error[MROCE_ERROR_SIZE])
{
    if (code == EBUSY)
        return mroce_failure(code, error, "port %s is in use in this process", port->device.name);
    if (code == ENOBUFS)
        return mroce_failure(code, error, "%s", MROCE_EAL_OUT_OF_MEMORY);
    return mroce_failure(code, error,
                         "DPDK cannot start port %s (%s); see why with eal=--log-level=*:debug%s",
                         port->device.name, mroce_eal_complaint(code), likely_cause(&port->device));
}

static int open_locked(struct mroce_port *port, const struct mroce_driver_config *config,
                       unsigned index, bool interrupts, char error[MROCE_ERROR_SIZE])
{
    const struct mroce_address *address = &config->ports[index].address.address;
    int code = mroce_ethdev_open(&port->ethdev, port->device.arguments);

    if (code)
        return explain(port, code, error);
    port->numa_node = port->device.is_pci ? rte_eth_dev_socket_id(port->ethdev.id) : SOCKET_ID_ANY;
    code = choose_mtu(port, config->mtu, link_overhead(config, index), error);
    if (code)
        return code;
    code = start(port, config, index, interrupts);
    if (!code && config->encapsulation == MROCE_ENCAP_UDP && !mroce_address_is_ipv4(address))
        code = join_groups(port, address);
    return code ? explain(port, code, error) : 0;
}

int mroce_port_open(struct mroce_port *port, const struct mroce_driver_config *config,
                    unsigned index, char error[MROCE_ERROR_SIZE])
{
    mroce_eal_lock();
    int code = open_locked(port, config, index, true, error);
    /* A port shows that it has no interrupts to give only by failing to start. */
    if (code && port->ethdev.queue_count) {
        mroce_ethdev_close(&port->ethdev);
        code = open_locked(port, config, index, false, error);
    }
    mroce_eal_unlock();
    return code;
}

void mroce_port_close(struct mroce_port *port)
{
    close(port->membership);
    mroce_eal_lock();
    mroce_ethdev_close(&port->ethdev);
    mroce_eal_unlock();
}

bool mroce_port_read_link(const struct mroce_port *port, uint32_t *gbps)
{
    struct mroce_interface interface;
    struct rte_eth_link link = {};

    *gbps = 0;
    if (*port->device.interface)
        return mroce_interface_read(port->ethdev.info.if_index, &interface) &&
               interface.has_carrier;
    if (rte_eth_link_get_nowait(port->ethdev.id, &link))
        return false;
    if (port->device.is_pci && link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN)
        *gbps = (link.link_speed + RTE_ETH_SPEED_NUM_1G - 1) / RTE_ETH_SPEED_NUM_1G;
    return link.link_status == RTE_ETH_LINK_UP;
}
