dpdk = dependency('libdpdk', version: '>=22.11', include_type: 'system')
vhost_driver = cc.find_library('rte_net_vhost')
claim_sources = files('claim.c', 'vhost_ring.c')

# DPDK's threads outlive every device, so the module is never unloaded.
dpdk_module = shared_library('metaroce-dpdk', vdev_sources, claim_sources,
  files('adapter.c', 'channels.c', 'device.c', 'diagnose.c', 'eal.c', 'eal_options.c',
    'ethdev.c', 'ethernet.c', 'local_socket.c', 'neighbours.c', 'pool.c', 'port.c', 'queue.c',
    'receive.c', 'transmit.c'),
  c_args: ['-DALLOW_EXPERIMENTAL_API', fast_path_args],
  link_args: ['-Wl,-z,nodelete', fast_path_args],
  gnu_symbol_visibility: 'hidden',
  dependencies: [core, dpdk, numa, vhost_driver],
  install: true,
  install_dir: private_libdir,
  install_rpath: '$ORIGIN/..')
dpdk_drivers = declare_dependency(link_with: dpdk_module, dependencies: core)
