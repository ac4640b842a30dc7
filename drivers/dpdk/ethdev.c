#include "dpdk/ethdev.h"

#include "dpdk/eal.h"

#include <rte_dev.h>

#include <errno.h>

static bool find(const char *arguments, uint16_t *id)
{
    struct rte_dev_iterator iterator;
    char name[RTE_ETH_NAME_MAX_LEN];

    snprintf(name, sizeof(name), "%.*s", (int)strcspn(arguments, ","), arguments);
    if (rte_eth_dev_get_port_by_name(name, id) == 0)
        return true;
    if (!strchr(name, ':') || rte_eth_iterator_init(&iterator, name))
        return false;
    *id = rte_eth_iterator_next(&iterator); /* a PCI device's ports may have other names */
    rte_eth_iterator_cleanup(&iterator);
    return *id < RTE_MAX_ETHPORTS;
}

bool mroce_ethdev_is_probed(const char *name)
{
    uint16_t id;

    return mroce_eal_is_running() && find(name, &id);
}

static int take_ownership(struct mroce_ethdev *ethdev)
{
    struct rte_eth_dev_owner owner = {.name = "metaroce"};

    if (rte_eth_dev_owner_new(&owner.id) || rte_eth_dev_owner_set(ethdev->id, &owner))
        return EBUSY;
    ethdev->owner = owner.id;
    ethdev->is_open = true;
    return -rte_eth_dev_info_get(ethdev->id, &ethdev->info);
}

int mroce_ethdev_open(struct mroce_ethdev *ethdev, const char *arguments)
{
    ethdev->is_borrowed = find(arguments, &ethdev->id);
    if (!ethdev->is_borrowed && (rte_dev_probe(arguments) || !find(arguments, &ethdev->id)))
        return ENODEV;
    return take_ownership(ethdev);
}

int mroce_ethdev_configure(struct mroce_ethdev *ethdev, unsigned queue_count,
                           const struct rte_eth_conf *conf)
{
    ethdev->queue_count = queue_count;
    return -rte_eth_dev_configure(ethdev->id, (uint16_t)queue_count, (uint16_t)queue_count, conf);
}

int mroce_ethdev_start(struct mroce_ethdev *ethdev, struct mroce_queue_config first,
                       uint16_t descriptors)
{
    struct mroce_queue_config config = first;
    uint16_t receive = descriptors;
    uint16_t transmit = descriptors;
    int result = rte_eth_dev_adjust_nb_rx_tx_desc(ethdev->id, &receive, &transmit);

    config.ethdev = ethdev->id;
    config.guests_transmit = ethdev->queue_count < config.lane_count;
    config.port_buffers += receive + transmit;
    for (uint16_t i = 0; i < ethdev->queue_count && !result; i++) {
        config.index = i;
        config.owner = (first.owner + i) % config.lane_count;
        ethdev->queues[i] = mroce_queue_create(&config);
        if (!ethdev->queues[i])
            return ENOBUFS;
        unsigned node = (unsigned)config.numa_node;
        result =
            rte_eth_rx_queue_setup(ethdev->id, i, receive, node, NULL, ethdev->queues[i]->pool);
        if (!result)
            result = rte_eth_tx_queue_setup(ethdev->id, i, transmit, node, NULL);
    }
    return -(result ? result : rte_eth_dev_start(ethdev->id));
}

void mroce_ethdev_close(struct mroce_ethdev *ethdev)
{
    if (!ethdev->is_open)
        return;
    rte_eth_dev_stop(ethdev->id);
    if (ethdev->is_borrowed) {
        /* Some drivers keep our buffers until they are configured again, so the pools must stay. */
        rte_eth_dev_owner_unset(ethdev->id, ethdev->owner);
    } else {
        rte_eth_dev_close(ethdev->id);
        rte_dev_remove(ethdev->info.device);
        for (unsigned i = 0; i < ethdev->queue_count; i++)
            mroce_queue_destroy(ethdev->queues[i]);
    }
    *ethdev = (struct mroce_ethdev){};
}
