/* A device filled to its limits. */
#include "engine/rig.h"

START_TEST(a_limit_is_named_when_it_is_passed)
{
    struct ibv_device_attr device;
    int count = 1; /* the rig's own */

    rig_open("");
    capture_log();
    assert_ok(ibv_query_device(rig.a.context, &device));
    assert_no_object(ibv_create_cq(rig.a.context, device.max_cqe + 1, NULL, NULL, 0), EINVAL);
    assert_contains(logged(), "4194304 entries in a CQ are past the limit of 4194303");
    struct ibv_srq_init_attr srq = {.attr = {1, (uint32_t)device.max_srq_sge + 1, 0}};
    assert_no_object(ibv_create_srq(rig.a.pd, &srq), EINVAL);
    assert_contains(logged(), "33 scatter entries are past the limit of 32");

    while (ibv_reg_mr(rig.a.pd, NULL, 0, 0))
        count++;
    require(errno == ENOMEM && count == device.max_mr);
    assert_contains(logged(), "524289 regions are past the limit of 524288");
    struct ibv_qp_init_attr_ex attr = qp_attr(&rig.a, IBV_QPT_RC);
    attr.cap = (struct ibv_qp_cap){};
    for (count = 0; ibv_create_qp_ex(rig.a.context, &attr);)
        count++;
    require(errno == ENOMEM && count == device.max_qp);
    assert_contains(logged(), "131073 QPs are past the limit of 131072");
}
END_TEST

START_TEST(a_message_that_is_too_long_has_its_limit_named)
{
    struct ibv_sge sge = {};
    struct ibv_send_wr *bad, wr = {.opcode = IBV_WR_SEND, .sg_list = &sge, .num_sge = INT_MAX};

    rig_open("");
    rig_connect(IBV_QPT_RC);
    capture_log();
    require(ibv_post_send(rig.a.qp, &wr, &bad) == EINVAL);
    require(post(rig.a.qp, IBV_WR_SEND, 1, 1U << 30, 0) == EINVAL);
    assert_contains(logged(), "1073741824 bytes in a send are past the limit of");
    require(post(rig.a.qp, IBV_WR_RDMA_WRITE, 2, (1U << 31) + 1, 0) == EINVAL);
    assert_contains(logged(), "in a write or read are past the limit of 2147483648");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, rig_close);
    tcase_add_test(tests, a_limit_is_named_when_it_is_passed);
    tcase_add_test(tests, a_message_that_is_too_long_has_its_limit_named);
}
