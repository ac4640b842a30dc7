#!/bin/bash
# The command's own options, and `metaroce devices`.
# shellcheck source=../../support/programs.sh
source "$(dirname "$0")/../../support/programs.sh"
drop_root

for command in run perf coll sim devices stat ping; do
    run help "$metaroce" "$command" --help
    expect help.out "^Usage: metaroce $command "
    run_failing option "$metaroce" "$command" --no-such-option
    expect option.err 'no-such-option'
done
run_failing command "$metaroce" frobnicate
expect command.err "unknown command 'frobnicate'"

run default "$metaroce" devices
expect default.out '^metaroce0: driver vdev, usable, MTU 4096'
[[ ! -s $scratch/default.err ]] || fail "a success wrote to stderr: $(<"$scratch/default.err")"

run_failing value "$metaroce" devices --set mtu=1500
expect value.err "^metaroce devices: --set: mtu: '1500' is not an RDMA MTU"

run_failing eal "$metaroce" devices --set eal=--help --json
expect_json eal.out '.devices[0].error | test("eal: .--help. is not one of")'

udp=(devices --set driver=udp --set address=127.0.0.2 --set "udp_port=$(free_port)")
run unreaped env --ignore-signal=CHLD "$metaroce" "${udp[@]}"
expect unreaped.out '^metaroce0: driver udp, usable'

fatal=(env -C "$build/test/apps/tools" LD_PRELOAD=./fatal_lookup.so)
run_failing ended "${fatal[@]}" "$metaroce" "${udp[@]}"
expect ended.out '^  its driver ended the process, with status 3$'
run_failing died "${fatal[@]}" END_BY_SIGNAL=1 "$metaroce" "${udp[@]}"
expect died.out '^  its driver died: Killed$'

echo 'an earlier capture' >"$scratch/kept.pcap"
chmod a+w "$scratch/kept.pcap"
cat >"$scratch/devices.ini" <<INI
udp_port = $(free_port)
capture = $scratch/kept.pcap
[device busy]
driver = udp
address = 127.0.0.2
[device free]
driver = udp
address = 127.0.0.3, 127.0.0.4
[device absent]
driver = dpdk
port = net_af_packet0,iface=absent0
address = 10.0.0.5/24
INI
chmod a+r "$scratch/devices.ini"
start holder "$metaroce" ping --listen --config "$scratch/devices.ini" --set capture=
wait_until test -s "$scratch/holder.out"

run_failing several "$metaroce" devices --config "$scratch/devices.ini" --json
expect_json several.out '[.devices[].usable] == [false, true, false]'
expect_json several.out '.devices[0].error | test("127.0.0.2.*in use")'
expect_json several.out '[.devices[1].planes[].address] == ["127.0.0.3", "127.0.0.4"]'
expect_json several.out '.devices[2].error | test("absent0")'
expect kept.pcap '^an earlier capture$'
