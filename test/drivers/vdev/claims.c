/* Taking cache lines from a far peer must touch nothing but the frames about to be written. */
#include "dpdk/adapter.h"
#include "drivers/dpdk/node.h"
#include "support/unit.h"

#include <string.h>

enum {
    GUARD = 0xa5,
    LARGEST = MROCE_MTU_MAX + MROCE_PACKET_OVERHEAD,
    ROUNDS = 300, /* several times round every ring */
    FEW = 5,
};

static const struct mroce_claims surely_far = {.bursts = 1, .far_votes = INT8_MAX};
static struct node a, b;
static struct stream streams[2];

static struct mroce_dpdk_channel *channel_of(const struct stream *stream)
{
    return ((struct mroce_way *)stream->link)->channel;
}

static void deliver(unsigned from, unsigned count)
{
    stream_deliver(&streams[from], count, from ? &b : &a, from ? &a : &b);
}

static void open_streams(void)
{
    node_open(&a, mroce_vdev_open, config_for(NULL));
    node_open(&b, mroce_vdev_open, config_for(NULL));
    streams[0] = stream_open(&a, 0, 0, node_address(&b), 0);
    streams[1] = stream_open(&b, 0, 0, node_address(&a), 0);
    deliver(0, 1);
    deliver(1, 1);
}

static void close_streams(void)
{
    stream_close(&streams[0]);
    stream_close(&streams[1]);
    node_close(&a);
    node_close(&b);
}

START_TEST(a_claim_zeroes_the_whole_lines_of_a_large_buffer_and_no_more)
{
    alignas(MROCE_CACHE_LINE) static uint8_t memory[2048];

    for (unsigned start = 0; start < 70; start++) {
        for (unsigned end = start + 500; end < start + 650; end++) {
            struct mroce_claims claims = surely_far;
            unsigned wrong = 0;

            memset(memory, GUARD, sizeof(memory));
            mroce_claim(&claims, &(struct mroce_frame){memory + start, end - start}, 1);
            for (unsigned at = 0; at < sizeof(memory); at++) {
                unsigned line = at - at % MROCE_CACHE_LINE;
                bool is_claimed = end - start >= MROCE_CLAIM_LEAST_SIZE && line >= start &&
                                  line + MROCE_CACHE_LINE <= end;
                wrong += memory[at] != (is_claimed ? 0 : GUARD);
            }
            ck_assert_uint_eq(wrong, 0);
        }
    }
}
END_TEST

START_TEST(claiming_stops_when_no_other_core_has_the_lines)
{
    static uint8_t memory[LARGEST];
    struct mroce_frame buffer = {memory, sizeof(memory)};
    struct mroce_claims claims = surely_far;

    for (unsigned burst = 0; claims.far_votes > 0; burst++) {
        ck_assert_uint_lt(burst, 1'000'000);
        memset(memory, GUARD, sizeof(memory));
        if (mroce_claims_are_due(&claims, &buffer, 1))
            mroce_claim(&claims, &buffer, 1);
    }
    ck_assert_uint_eq(memory[MROCE_CACHE_LINE], GUARD);
}
END_TEST

START_TEST(frames_of_changing_sizes_arrive_whole_while_both_ends_claim)
{
    open_streams();
    for (unsigned round = 0; round < 2 * ROUNDS; round++) {
        struct stream *stream = &streams[round % 2];

        channel_of(stream)->claims = surely_far;
        stream->size = LARGEST - round * 61 % MROCE_MTU_MAX;
        deliver(round % 2, round * 7 % 400);
    }
    close_streams();
}
END_TEST

START_TEST(frames_land_where_the_ring_said_until_it_is_full)
{
    open_streams();
    unsigned vhost = !channel_of(&streams[0])->queue->peer_ring;
    struct mroce_dpdk_channel *channel = channel_of(&streams[vhost]);
    const struct mroce_vhost_ring *ring = channel->queue->peer_ring;
    struct mroce_frame places[FEW];

    for (unsigned round = 0; round < ROUNDS; round++) {
        const struct mroce_driver_ops *ops = streams[vhost].lane->ops;
        struct mroce_frame *frames;

        ck_assert_uint_ge(ops->reserve(streams[vhost].lane, streams[vhost].link, &frames), FEW);
        for (unsigned i = 0; i < FEW; i++)
            memset(frames[i].bytes, (uint8_t)(round + i), frames[i].length = 100 + round);
        ck_assert_uint_eq(mroce_vhost_ring_locate(ring, frames, FEW, places), FEW);
        ops->transmit(streams[vhost].lane, streams[vhost].link, FEW);
        ops->flush(streams[vhost].lane, 1);
        for (unsigned i = 0; i < FEW; i++) {
            ck_assert_uint_eq(places[i].length, 100 + round);
            ck_assert_uint_eq(places[i].bytes[0], (uint8_t)(round + i));
            ck_assert_uint_eq(places[i].bytes[99 + round], (uint8_t)(round + i));
        }
        ck_assert_uint_eq(node_poll(vhost ? &a : &b, 0), 0); /* they are not packets */
        node_poll(vhost ? &a : &b, 0);
    }
    while (stream_offer(&streams[vhost], ROUNDS))
        continue;
    ck_assert_uint_eq(mroce_vhost_ring_locate(ring, channel->frames, FEW, places), 0);
    deliver(vhost, 0);
    close_streams();
}
END_TEST

void add_tests(TCase *tests)
{
    if (!mroce_cpu_can_claim()) {
        fputs("skipped: needs a CPU with CLZERO\n", stderr);
        exit(77);
    }
    tcase_set_timeout(tests, 60);
    tcase_add_test(tests, a_claim_zeroes_the_whole_lines_of_a_large_buffer_and_no_more);
    tcase_add_test(tests, claiming_stops_when_no_other_core_has_the_lines);
    tcase_add_test(tests, frames_of_changing_sizes_arrive_whole_while_both_ends_claim);
    tcase_add_test(tests, frames_land_where_the_ring_said_until_it_is_full);
}
