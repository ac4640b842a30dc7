# Each subcommand's folder adds to these.
app_sources = files('cli.c', 'job.c', 'main.c', 'report.c', 'sizes.c', 'table.c')
app_dependencies = [core, jansson]
subdir('run')
subdir('perf')
subdir('coll')
subdir('sim')
subdir('devices')
subdir('stat')
subdir('ping')

fabric_links = cc.get_define('RTE_MAX_ETHPORTS', prefix: '#include <rte_config.h>',
  dependencies: dpdk)
metaroce = executable('metaroce', app_sources,
  c_args: ['-DMROCE_VERSION="@0@"'.format(meson.project_version()),
    '-DMROCE_FABRIC_LINKS=' + fabric_links],
  dependencies: app_dependencies,
  install_rpath: '$ORIGIN/../@0@:$ORIGIN/../@1@'.format(private_libdir, get_option('libdir')),
  install: true)
