#!/bin/bash
# `metaroce sim` and scripts/plot, as a user runs them.
# shellcheck source=simulate.sh
source "$(dirname "$0")/simulate.sh"

brief=(duration=300us warmup=0)

echo "The same seed gives the same output, and another does not."
lossy=(incast hosts=9 loss=1% "faults=reorder=1%" "${brief[@]}")
simulate "${lossy[@]}"
cp "$scratch/sim.out" "$scratch/first"
simulate "${lossy[@]}"
cmp "$scratch/first" "$scratch/sim.out"
simulate "${lossy[@]}" seed=2
cmp -s "$scratch/first" "$scratch/sim.out" && fail "the seed changed nothing"

echo "A clean link carries its payload rate, and no more."
simulate loss loss=0 duration=500us
holds '.goodput_ratio > 0.995 and .goodput_ratio < 1.001 and .retransmissions == 0'
holds '.goodput_gbps > 385 and .goodput_gbps < 4096 / (4096 + 118) * 400.4 and .verified'
holds 'keys_unsorted[:3] == ["goodput_ratio", "fairness", "errors"]'

echo "Payload arrives intact through every fault, operation and encapsulation."
for choice in operation=read qp_type=rc encapsulation=esun encapsulation=ethernet mtu=1024; do
    simulate loss planes=2 size=4M "faults=reorder=5%,duplicate=1%,corrupt=1%" "$choice"
    holds '.errors == 0 and .verified and .retransmissions > 0 and .completion_us.count == 1'
done

echo "Skew loads one receiver most, and the ideal time follows."
simulate alltoall hosts=8 size=64k skew=0
even=$(jq .ideal_us "$scratch/sim.out")
simulate alltoall hosts=8 size=64k skew=1
holds ".completion_us.count == 56 and .verified and .ideal_us > 1.5 * $even and .slowdown >= 1"

echo "Every collective gives the right result."
for collective in allreduce reduce-scatter allgather alltoall alltoallv broadcast reduce barrier; do
    simulate allreduce hosts=5 size=300k loss=1% "collective=$collective"
    holds '.errors == 0 and .verified and .completion_us.count == 5'
done
simulate allreduce topology=leaf-spine hosts=8 hosts_per_leaf=4 size=1M algorithm=two-level
holds '.verified and .bus_gbps > 0'

echo "A large run says that it compared nothing."
run text "$metaroce" sim connections --set connections=1000 --set duration=1.1ms
expect text.out '^payload +not verified'

echo "A host that is cut off fails its transfer, and the command."
run_failing cut env MALLOC_PERTURB_=85 "$metaroce" sim incast --json --set hosts=3 --set size=8M \
    --set 'events=50us dead host 2'
expect_json cut.out '.errors == 1 and .completion_us.count == 1'
expect cut.err 'from host 2 to host 0: .*retry'
grep 'MTU of only' "$scratch/cut.err" && fail "no simulated path has a small MTU"

echo "Files and mistakes."
run file "$metaroce" sim "$root/examples/two-racks.ini"
expect file.out '^payload +verified'
run_failing unknown "$metaroce" sim lose
expect unknown.err "'lose' is neither a built-in scenario nor a file"
run_failing value "$metaroce" sim loss --set planes=9
expect value.err "--set: planes: '9' is not a whole number from 1 to 8"

echo "Host 0 can be captured."
simulate loss "${brief[@]}" "capture=$scratch/host.pcap"
(($(stat -c %s "$scratch/host.pcap") > 10000)) || fail "the capture is empty"

echo "A user's congestion control is loaded, and steers."
simulate incast hosts=5 ecn=off rate_hints=off duration=1ms "cc=$build/examples/delay_cc.so"
holds '.counters.cc[0] > 0 and .goodput_ratio > 0.9 and .queue_bytes.max < 400000'
simulate incast hosts=5 ecn=off rate_hints=off duration=1ms cc=baseline
holds '.counters.cc[0] == 0 and .queue_bytes.max > 400000'

echo "The manual lists every key."
"$metaroce" sim --keys | sed -n 's/^\([a-z_]*\) = .*/\1/p' >"$scratch/keys"
expect keys '^topology$'
while read -r key; do
    grep -q "^| .*\`$key\`" "$root/doc/simulator.md" || fail "doc/simulator.md lacks $key"
done <"$scratch/keys"
