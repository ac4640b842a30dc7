test('drivers/vdev/links', executable('links', 'links.c', dependencies: dpdk_node),
  env: test_env, is_parallel: false, timeout: 120)
test('drivers/vdev/peers', executable('peers', 'peers.c', dependencies: [dpdk_node, dpdk]),
  env: test_env, is_parallel: false, timeout: 180)
test('drivers/vdev/claims',
  executable('claims', 'claims.c', claim_sources, dependencies: [dpdk_node, dpdk, vhost_driver],
    c_args: '-DALLOW_EXPERIMENTAL_API'),
  env: test_env, is_parallel: false, timeout: 120)
