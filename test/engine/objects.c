/* Queries, and the life of objects. */
#include "engine/mappings.h"
#include "engine/rig.h"
#include "engine/verbs.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

START_TEST(each_plane_is_a_port_with_one_gid)
{
    struct ibv_device_attr_ex device;
    struct ibv_port_attr port;
    struct ibv_gid_entry entries[4];
    struct mroce_address address = network_address(0, 1);

    rig_open("planes=2");
    assert_ok(ibv_query_device_ex(rig.a.context, NULL, &device));
    ck_assert_int_eq(device.orig_attr.phys_port_cnt, 2);
    assert_ok(ibv_query_port(rig.a.context, 2, &port));
    ck_assert_int_eq(port.state, IBV_PORT_ACTIVE);
    ck_assert_int_eq(port.active_mtu, IBV_MTU_4096);
    ck_assert_int_eq(port.link_layer, IBV_LINK_LAYER_ETHERNET);
    ck_assert_int_eq(ibv_query_port(rig.a.context, 3, &port), EINVAL);

    ck_assert_int_eq(ibv_query_gid_table(rig.a.context, entries, 4, 0), 2);
    ck_assert_mem_eq(&entries[1].gid, &address, sizeof(address));
    ck_assert_int_eq(entries[1].gid_type, IBV_GID_TYPE_ROCE_V2);
    ck_assert_int_eq(ibv_query_gid_table(rig.a.context, entries, 1, 0), -EINVAL);
    ck_assert_int_eq(ibv_query_gid_ex(rig.a.context, 1, 1, entries, 0), ENODATA);
    ck_assert_int_eq(ibv_query_gid_ex(rig.a.context, 0, 0, entries, 0), EINVAL);
}
END_TEST

START_TEST(ports_going_down_and_up_raise_events)
{
    struct ibv_port_attr port;

    rig_open("planes=2");
    network_set_ports(&rig.network, 0, 1);
    ck_assert_int_eq(expect_event(rig.a.context, IBV_EVENT_PORT_ERR).element.port_num, 2);
    assert_ok(ibv_query_port(rig.a.context, 2, &port));
    ck_assert_int_eq(port.state, IBV_PORT_DOWN);
    network_set_ports(&rig.network, 0, 3);
    ck_assert_int_eq(expect_event(rig.a.context, IBV_EVENT_PORT_ACTIVE).element.port_num, 2);
}
END_TEST

START_TEST(objects_in_use_are_busy)
{
    rig_open("");
    struct ibv_comp_channel *channel = ibv_create_comp_channel(rig.a.context);
    struct ibv_cq *cq = ibv_create_cq(rig.a.context, 8, NULL, channel, 0);
    struct ibv_pd *pd = ibv_alloc_pd(rig.a.context);
    struct ibv_srq *srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {8, 1, 0}});
    struct ibv_qp *qp =
        ibv_create_qp(pd, &(struct ibv_qp_init_attr){
                              .send_cq = cq, .recv_cq = cq, .srq = srq, .qp_type = IBV_QPT_RC});

    ck_assert_int_eq(ibv_destroy_srq(srq), EBUSY);
    ck_assert_int_eq(ibv_destroy_cq(cq), EBUSY);
    assert_ok(ibv_destroy_qp(qp));
    ck_assert_int_eq(ibv_dealloc_pd(pd), EBUSY);
    assert_ok(ibv_destroy_srq(srq));
    assert_ok(ibv_dealloc_pd(pd));
    ck_assert_int_eq(ibv_destroy_comp_channel(channel), EBUSY);
    assert_ok(ibv_destroy_cq(cq));
    assert_ok(ibv_destroy_comp_channel(channel));
}
END_TEST

START_TEST(registration_checks_the_mappings)
{
    const size_t page = (size_t)getpagesize();
    char *memory = mmap(NULL, 5 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    rig_open("");
    assert_ok(mprotect(memory + page, page, PROT_READ));
    assert_ok(mprotect(memory + 2 * page, page, PROT_NONE));
    assert_ok(munmap(memory + 4 * page, page));
    require(ibv_reg_mr(rig.a.pd, memory, page, ALL_ACCESS));
    require(ibv_reg_mr(rig.a.pd, memory, 2 * page, IBV_ACCESS_REMOTE_READ));
    assert_no_object(ibv_reg_mr(rig.a.pd, memory, page + 1, IBV_ACCESS_LOCAL_WRITE), EFAULT);
    assert_no_object(ibv_reg_mr(rig.a.pd, memory, 4 * page, 0), EFAULT);
    assert_no_object(ibv_reg_mr(rig.a.pd, memory + 3 * page, page + 1, 0), EFAULT);
    assert_no_object(ibv_reg_mr(rig.a.pd, NULL, 1, 0), EFAULT);
    assert_no_object(ibv_reg_mr_iova(rig.a.pd, memory, SIZE_MAX, 0, 0), EFAULT);
    assert_no_object(ibv_reg_mr(rig.a.pd, memory, page, IBV_ACCESS_REMOTE_WRITE), EINVAL);
    assert_no_object(ibv_reg_mr(rig.a.pd, memory, page, IBV_ACCESS_ON_DEMAND), EOPNOTSUPP);
}
END_TEST

/* No descriptor to ask makes it read the list, as on kernels before 6.11. */
START_TEST(mappings_are_also_read_from_their_list)
{
    const size_t page = (size_t)getpagesize();
    char *memory = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert_ok(mprotect(memory + page, page, PROT_READ));
    assert_ok(mprotect(memory + 2 * page, page, PROT_NONE));
    ck_assert_int_eq(mroce_mappings_check(-1, memory, page, true), 0);
    ck_assert_int_eq(mroce_mappings_check(-1, memory, 2 * page, false), 0);
    ck_assert_int_eq(mroce_mappings_check(-1, memory, page + 1, true), EFAULT);
    ck_assert_int_eq(mroce_mappings_check(-1, memory, 2 * page + 1, false), EFAULT);
    ck_assert_int_eq(mroce_mappings_check(-1, NULL, 1, false), EFAULT);
}
END_TEST

START_TEST(a_mapping_past_the_end_of_its_file_is_refused)
{
    const size_t page = (size_t)getpagesize();
    int file = memfd_create("short", 0);

    rig_open("");
    assert_ok(ftruncate(file, (off_t)page));
    char *memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(ibv_reg_mr(rig.a.pd, memory, page, ALL_ACCESS));
    assert_no_object(ibv_reg_mr(rig.a.pd, memory, 2 * page, ALL_ACCESS), EFAULT);
}
END_TEST

static void write_to(uint64_t address, uint32_t rkey, enum ibv_wc_status status)
{
    struct ibv_sge sge = sge_of(&rig.a, 0, 100);
    struct ibv_send_wr *bad;
    struct ibv_send_wr wr = {.sg_list = &sge,
                             .num_sge = 1,
                             .opcode = IBV_WR_RDMA_WRITE,
                             .send_flags = IBV_SEND_SIGNALED,
                             .wr.rdma = {address, rkey}};

    assert_ok(ibv_post_send(rig.a.qp, &wr, &bad));
    expect_completion(rig.a.cq, 0, status);
}

START_TEST(a_region_is_addressed_by_its_iova)
{
    rig_open("");
    rig_connect(IBV_QPT_RC);
    struct ibv_mr *mr = ibv_reg_mr_iova(rig.b.pd, rig.b.buffer + 4096, 4096, 0x1000000, ALL_ACCESS);
    write_to(0x1000000 + 8, mr->rkey, IBV_WC_SUCCESS);
    ck_assert(holds_copy(&rig.b, 4096 + 8, 100, &rig.a));
}
END_TEST

START_TEST(reregistration_moves_a_region_and_changes_its_rights)
{
    rig_open("");
    rig_connect(IBV_QPT_RC);
    struct ibv_mr *mr = ibv_reg_mr(rig.b.pd, rig.b.buffer, 100, 0);
    uint8_t *moved = rig.b.buffer + 5000;

    assert_ok(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_ACCESS, NULL,
                           moved, 100, ALL_ACCESS));
    ck_assert_int_eq(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, NULL, 100, 0),
                     IBV_REREG_MR_ERR_INPUT);
    write_to((uintptr_t)moved, mr->rkey, IBV_WC_SUCCESS);
    ck_assert(holds_copy(&rig.b, 5000, 100, &rig.a));

    struct ibv_pd *other = ibv_alloc_pd(rig.b.context);
    assert_ok(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, other, NULL, 0, 0));
    ck_assert_int_eq(ibv_dealloc_pd(other), EBUSY);
    write_to((uintptr_t)moved, mr->rkey, IBV_WC_REM_ACCESS_ERR);
}
END_TEST

START_TEST(a_window_opens_part_of_a_region_until_it_goes)
{
    rig_open("");
    rig_connect(IBV_QPT_RC);
    struct ibv_mr *mr =
        ibv_reg_mr(rig.b.pd, rig.b.buffer, 4096, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    struct ibv_mw *mw = ibv_alloc_mw(rig.b.pd, IBV_MW_TYPE_1);
    uint64_t start = (uintptr_t)rig.b.buffer + 1000;
    struct ibv_mw_bind bind = {9, IBV_SEND_SIGNALED, {mr, start, 100, IBV_ACCESS_REMOTE_WRITE}};

    assert_ok(ibv_bind_mw(rig.b.qp, mw, &bind));
    ck_assert_int_eq(expect_completion(rig.b.cq, 9, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
    uint32_t rkey = mw->rkey;
    write_to(start, rkey, IBV_WC_SUCCESS);
    ck_assert(holds_copy(&rig.b, 1000, 100, &rig.a));
    ck_assert_int_eq(ibv_dereg_mr(mr), EBUSY);
    assert_ok(ibv_dealloc_mw(mw));
    write_to(start, rkey, IBV_WC_REM_ACCESS_ERR);
    assert_ok(ibv_dereg_mr(mr));
}
END_TEST

static bool is_refused_everything(void)
{
    struct ibv_async_event event;
    struct ibv_wc wc;

    return post(rig.a.qp, IBV_WR_RDMA_WRITE, 0, 8, 0) == EIO &&
           post_receive(rig.b.qp, 0, 0, 8) == EIO && ibv_poll_cq(rig.a.cq, 1, &wc) < 0 &&
           ibv_get_async_event(rig.a.context, &event) < 0 && ibv_destroy_qp(rig.a.qp) == EIO &&
           ibv_dereg_mr(rig.a.mr) == EIO && !ibv_reg_mr(rig.a.pd, &wc, sizeof(wc), 0) &&
           !ibv_create_srq(rig.a.pd, &(struct ibv_srq_init_attr){.attr = {UINT32_MAX}}) &&
           !ibv_create_comp_channel(rig.a.context) && mroce_close_device(rig.a.context) < 0;
}

START_TEST(a_forked_child_is_kept_out)
{
    int status;

    rig_open("");
    rig_connect(IBV_QPT_RC);
    pid_t child = fork();
    if (child == 0) {
        bool refused = is_refused_everything();
        mroce_engine_finish(rig.a.engine);
        mroce_engine_close(rig.a.engine);
        _exit(!refused);
    }
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    write_to((uintptr_t)rig.b.buffer, rig.b.mr->rkey, IBV_WC_SUCCESS);
}
END_TEST

START_TEST(counters_are_listed_and_read_by_name)
{
    uint64_t value;
    unsigned per_qp = 0;
    unsigned all = 0;

    rig_open("");
    rig_connect(IBV_QPT_RC);
    write_to((uintptr_t)rig.b.buffer, rig.b.mr->rkey, IBV_WC_SUCCESS);
    for (const char *name; (name = mroce_counter_name(per_qp, true)); per_qp++)
        assert_ok(mroce_query_qp_counter(rig.a.qp, name, &value));
    for (const char *name; (name = mroce_counter_name(all, false)); all++)
        assert_ok(mroce_query_counter(rig.a.context, name, &value));
    ck_assert(per_qp > 0 && all > per_qp);
    ck_assert_uint_eq(counter(&rig.b, "bytes_received"), 100);
    assert_ok(mroce_query_qp_counter(rig.b.qp, "packets_received", &value));
    ck_assert_uint_eq(value, 1);
    ck_assert_int_eq(mroce_query_qp_counter(rig.a.qp, "bad_mcrc", &value), ENOENT);
    ck_assert_int_eq(mroce_query_flow_status(rig.a.qp, 256, "fwnd", &value), ERANGE);
    ck_assert_int_eq(mroce_query_counter(&(struct ibv_context){}, "acks_sent", &value), EOPNOTSUPP);
}
END_TEST

START_TEST(running_out_of_descriptors_leaves_qps_working)
{
    struct rlimit limit;

    rig_open("");
    assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
    assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}));
    assert_no_object(ibv_create_comp_channel(rig.a.context), EMFILE);
    assert_no_object(mroce_context_open(rig.a.engine, NULL), EMFILE);
    rig_connect(IBV_QPT_RC);
    write_to((uintptr_t)rig.b.buffer, rig.b.mr->rkey, IBV_WC_SUCCESS);
    assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
}
END_TEST

START_TEST(a_group_is_no_destination)
{
    const char *const groups[] = {"ff0e::1", "239.0.0.1"};
    struct ibv_ah_attr vector = {.is_global = 1, .port_num = 1};
    struct mroce_address group;

    rig_open("");
    require(mroce_address_parse(groups[_i], &group));
    memcpy(&vector.grh.dgid, &group, sizeof(group));
    assert_no_object(ibv_create_ah(rig.a.pd, &vector), EINVAL);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, rig_close);
    tcase_add_test(tests, each_plane_is_a_port_with_one_gid);
    tcase_add_test(tests, ports_going_down_and_up_raise_events);
    tcase_add_test(tests, objects_in_use_are_busy);
    tcase_add_test(tests, registration_checks_the_mappings);
    tcase_add_test(tests, mappings_are_also_read_from_their_list);
    tcase_add_test(tests, a_mapping_past_the_end_of_its_file_is_refused);
    tcase_add_test(tests, a_region_is_addressed_by_its_iova);
    tcase_add_test(tests, reregistration_moves_a_region_and_changes_its_rights);
    tcase_add_test(tests, a_window_opens_part_of_a_region_until_it_goes);
    tcase_add_test(tests, a_forked_child_is_kept_out);
    tcase_add_test(tests, counters_are_listed_and_read_by_name);
    tcase_add_test(tests, running_out_of_descriptors_leaves_qps_working);
    tcase_add_loop_test(tests, a_group_is_no_destination, 0, 2);
}
