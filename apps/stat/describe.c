#include "describe.h"

#include "report.h"

static json_t *describe_flow(unsigned id, const struct mroce_flow_status *flow)
{
    json_t *row = json_object();

    mroce_put_count(row, "flow", id);
    mroce_put_count(row, "plane", flow->local_port);
    mroce_put_count(row, "peer_plane", flow->remote_port);
    mroce_put_count(row, "entropy", flow->entropy);
    mroce_put_count(row, "fwnd", flow->fwnd);
    mroce_put_count(row, "in_flight", flow->in_flight);
    mroce_put(row, "srtt_us", mroce_json_microseconds(flow->srtt_ns));
    mroce_put_count(row, "packets_sent", flow->packets_sent);
    mroce_put_count(row, "retransmissions", flow->retransmissions);
    mroce_put_count(row, "marks", flow->marks);
    return row;
}

static const char *name_type(enum ibv_qp_type type)
{
    switch (type) {
    case IBV_QPT_RC:
        return "RC";
    case IBV_QPT_UC:
        return "UC";
    case IBV_QPT_UD:
        return "UD";
    default:
        return "DRIVER";
    }
}

static const char *name_state(enum ibv_qp_state state)
{
    static const char *const names[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};

    return (unsigned)state <= IBV_QPS_ERR ? names[state] : "UNKNOWN";
}

json_t *mroce_describe_qp(const struct mroce_qp_status *qp, const struct mroce_flow_status *flows)
{
    json_t *row = json_object();

    mroce_put_count(row, "qp", qp->number);
    mroce_put(row, "type", json_string(name_type(qp->type)));
    mroce_put(row, "state", json_string(name_state(qp->state)));
    mroce_put(row, "peer", mroce_json_address(&qp->remote));
    mroce_put_count(row, "peer_qp", qp->remote_number);
    mroce_put_count(row, "tags", qp->tag_count);
    mroce_put_count(row, "mtu", qp->mtu);
    mroce_put_count(row, "qwnd", qp->qwnd);
    mroce_put_count(row, "qwnd_max", qp->qwnd_max);
    mroce_put_count(row, "in_flight", qp->in_flight);
    mroce_put(row, "srtt_us", mroce_json_microseconds(qp->srtt_ns));
    mroce_put_count(row, "hint_gbps", qp->rate_hint_gbps);
    mroce_put(row, "counters", mroce_json_qp_counters(&qp->counters));
    if (flows) {
        json_t *list = json_array();

        for (unsigned i = 0; i < qp->flow_count; i++)
            json_array_append_new(list, describe_flow(i, &flows[i]));
        mroce_put(row, "flows", list);
    }
    return row;
}

static json_t *describe_planes(const struct mroce_monitor_device *device)
{
    json_t *planes = json_array();

    for (unsigned i = 0; i < device->port_count; i++) {
        json_t *row = json_object();

        mroce_put_count(row, "plane", i);
        mroce_put(row, "address", mroce_json_address(&device->addresses[i]));
        mroce_put(row, "up", json_boolean(device->ports_up >> i & 1));
        mroce_put(row, "drained", json_boolean(device->ports_drained >> i & 1));
        json_array_append_new(planes, row);
    }
    return planes;
}

static json_t *describe_rtts(const uint64_t *samples)
{
    json_t *buckets = json_array();

    for (unsigned i = 0; i < MROCE_RTT_BUCKETS; i++) {
        uint64_t bound_ns = UINT64_C(1) << (MROCE_RTT_BUCKET_SHIFT + i);
        json_t *row = json_object();

        mroce_put(row, "below_us",
                  i + 1 < MROCE_RTT_BUCKETS ? mroce_json_microseconds(bound_ns) : json_null());
        mroce_put_count(row, "samples", samples[i]);
        json_array_append_new(buckets, row);
    }
    return buckets;
}

static json_t *describe_cc_counters(const uint64_t *counters)
{
    json_t *list = json_array();

    for (unsigned i = 0; i < MROCE_CC_COUNTERS; i++) {
        if (counters[i]) {
            json_t *row = json_object();

            mroce_put_count(row, "cc_counter", i);
            mroce_put_count(row, "count", counters[i]);
            json_array_append_new(list, row);
        }
    }
    return list;
}

json_t *mroce_describe_device(pid_t process, const struct mroce_monitor_device *device, json_t *qps)
{
    json_t *report = json_object();

    mroce_put_count(report, "pid", process);
    mroce_put(report, "program", mroce_json_text(device->program));
    mroce_put(report, "device", mroce_json_text(device->name));
    mroce_put(report, "driver", mroce_json_driver(device->driver));
    mroce_put_count(report, "mtu", device->mtu);
    mroce_put_count(report, "port_gbps", device->port_gbps);
    mroce_put(report, "planes", describe_planes(device));
    mroce_put(report, "counters", mroce_json_device_counters(&device->counters));
    mroce_put(report, "rtt", describe_rtts(device->counters.rtt));
    mroce_put(report, "cc_counters", describe_cc_counters(device->counters.cc));
    mroce_put(report, "qps", qps);
    return report;
}
