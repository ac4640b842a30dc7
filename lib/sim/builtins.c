#include "sim/scenario.h"

#define SET(...) ((const char *const[]){__VA_ARGS__, NULL})

const struct mroce_sim_builtin mroce_sim_builtins[] = {
    {"loss", "one pair of hosts, with 1% random loss each way",
     SET("loss=1%", "duration=5ms", "warmup=100us")},
    {"incast", "64 hosts write to one",
     SET("workload=incast", "hosts=65", "duration=5ms", "warmup=500us")},
    {"planes", "one QP over 8 planes", SET("planes=8", "duration=1ms", "warmup=100us")},
    {"failover", "one of 8 planes dies silently; measured from 1 ms later",
     SET("planes=8", "events=500us dead plane 3", "duration=2ms", "warmup=1.5ms")},
    {"connections", "16,000 QPs between two hosts",
     SET("connections=16000", "duration=30ms", "warmup=1ms")},
    {"permutation", "128 hosts on a full-bisection leaf-spine each send 16 MiB to another",
     SET("workload=permutation", "topology=leaf-spine", "hosts=128", "size=16MiB")},
    {"allreduce", "32 ranks reduce 128 MiB in place",
     SET("workload=collective", "hosts=32", "size=128MiB")},
    {"alltoall", "64 hosts exchange 256 KiB a pair on average, skewed as among experts",
     SET("workload=alltoall", "hosts=64", "size=256KiB", "skew=0.5")},
    {"long-haul", "pairs 1 ms and 5 ms apart share a 100 Gbit/s link",
     SET("topology=sites", "hosts=4", "site_hosts=2,1,1", "long_haul=500us,2ms",
         "long_haul_gbps=100", "buffer=32MiB", "tx_flows=256", "duration=2s", "warmup=1s")},
    {},
};
